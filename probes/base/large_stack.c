/* Switches stacks with no system call, since a trace asks for a source line at each instruction. */
#include "probes/base/large_stack.h"

#include "probes/base/array.h"

#include <stdatomic.h>
#include <sys/mman.h>

/* Wider than any frame of the libraries, so that none can step over it. */
#define GUARD_BYTES ((size_t)256 << 10)

/* AddressSanitizer has these, and must be told of each switch. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((weak, visibility("default"))) void
__sanitizer_start_switch_fiber(void **saved, const void *bottom, size_t size);
__attribute__((weak, visibility("default"))) void
__sanitizer_finish_switch_fiber(void *saved, const void **old_bottom, size_t *old_size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Taken and put back without a lock, so a fork finds none held. */
static _Atomic(char *) spare_stacks[4];

static char *take_stack(void)
{
    for (size_t i = 0; i < COUNT_OF(spare_stacks); i++) {
        char *spare = atomic_exchange(&spare_stacks[i], NULL);
        if (spare)
            return spare;
    }
    char *guard = mmap(NULL, GUARD_BYTES + LARGE_STACK_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    /* A huge page would make all of it resident. */
    madvise(guard, GUARD_BYTES + LARGE_STACK_BYTES, MADV_NOHUGEPAGE);
    if (mprotect(guard + GUARD_BYTES, LARGE_STACK_BYTES, PROT_READ | PROT_WRITE) == 0)
        return guard + GUARD_BYTES;
    munmap(guard, GUARD_BYTES + LARGE_STACK_BYTES);
    return NULL;
}

static void put_back(char *stack)
{
    for (size_t i = 0; i < COUNT_OF(spare_stacks); i++)
        if (atomic_compare_exchange_strong(&spare_stacks[i], &(char *){NULL}, stack))
            return;
    munmap(stack - GUARD_BYTES, GUARD_BYTES + LARGE_STACK_BYTES);
}

struct call {
    void (*function)(void *data);
    void *data;
};

/* Its frame pointer links the two stacks, for debuggers and profilers. */
__attribute__((visibility("hidden"))) void
large_stack_switch(const struct call *call, void (*enter)(const struct call *), char *top);
__asm__(".pushsection .text\n"
        ".globl large_stack_switch\n"
        ".hidden large_stack_switch\n"
        ".type large_stack_switch, @function\n"
        "large_stack_switch:\n"
        ".cfi_startproc\n"
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size large_stack_switch, . - large_stack_switch\n"
        ".popsection\n");

__attribute__((no_sanitize_address)) static void enter(const struct call *call)
{
    const void *old_bottom = NULL;
    size_t old_size = 0;
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(NULL, &old_bottom, &old_size);
    call->function(call->data);
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(NULL, old_bottom, old_size);
}

bool call_on_large_stack(void (*function)(void *data), void *data)
{
    char *stack = take_stack();
    if (!stack)
        return false;
    struct call call = {function, data};
    void *saved = NULL;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&saved, stack, LARGE_STACK_BYTES);
    large_stack_switch(&call, enter, stack + LARGE_STACK_BYTES);
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(saved, NULL, NULL);
    put_back(stack);
    return true;
}
