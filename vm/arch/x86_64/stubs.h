/* The few pieces of assembly between C and compiled code. Each keeps a frame pointer. */
#ifndef VM_ARCH_X86_64_STUBS_H
#define VM_ARCH_X86_64_STUBS_H

#include <stdint.h>

#define INTEGER_REGISTERS 5
#define VECTOR_REGISTERS 8

/* A call's arguments, and then in the first of each its result. */
struct registers {
    _Alignas(16) uint8_t vectors[VECTOR_REGISTERS][16];
    uint64_t integers[INTEGER_REGISTERS];
};

/* Sets gate->entry, and calls compiled code. */
void native_enter(const void *code, void *callable, struct registers *registers, void *gate);

/*
 * These call native_call_slowly, native_resume and native_poll. The first is the entry point of
 * every callable that has no compiled code.
 */
extern const uint8_t native_call_stub[];
extern const uint8_t native_resume_stub[];
extern const uint8_t native_poll_stub[];

#endif
