/*
 * Threads for guests in C, since Debian's C library has none. Only the main thread may call that
 * library. Include this in one file of a program.
 */
#ifndef SPAWN_H
#define SPAWN_H

#include <stdatomic.h>

struct thread {
    void (*run)(void);
    _Alignas(16) char stack[1 << 16];
};

/* Negative if it fails. */
__attribute__((import_module("wasi"), import_name("thread-spawn"))) int
spawn(struct thread *thread);

void start_thread(int id, struct thread *thread);
__attribute__((export_name("wasi_thread_start"))) void start_thread(int id, struct thread *thread)
{
    (void)id;
    __asm__ volatile(".globaltype __stack_pointer, i32\n"
                     "local.get %0\n"
                     "global.set __stack_pointer"
                     :
                     : "r"(thread->stack + sizeof thread->stack));
    thread->run();
}

static inline void wait_while(atomic_int *word, int value)
{
    while (*word == value)
        __builtin_wasm_memory_atomic_wait32((int *)word, value, -1);
}

static inline void wake_all(atomic_int *word)
{
    __builtin_wasm_memory_atomic_notify((int *)word, -1U);
}

#endif
