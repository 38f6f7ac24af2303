/*
 * The limit on a guest's stack, which is the same in every tier and under every tracer: a call
 * traps exactly when the frames, at the size that they have in the interpreter, would pass it.
 *
 * Compiled frames are on the thread's stack and count nothing as they run. They are kept far enough
 * from the limit that they cannot reach it:
 *
 *   - Compiled code is entered only while the guest stack is less than a quarter full.
 *   - A compiled frame that calls is padded to a tenth of the frames that it stands for.
 *   - Together they get a sixteenth of the limit, so they stand for five eighths of it at most.
 *     Calls beyond that are interpreted.
 *
 * So the interpreter can fill three eighths without knowing what is compiled. Past that it adds up
 * all the frames once, and knows where the stack really ends until compiled code next runs.
 */
#ifndef VM_RUNTIME_STACK_H
#define VM_RUNTIME_STACK_H

#include "vm/state/store.h"

#define DEFAULT_STACK_BYTES ((size_t)128 << 20)
#define STACK_BYTES_PER_NATIVE_BYTE 10

/* `limit_bytes` is 0 for the default. */
tapvm_error *stack_map(tapvm_store *store, uint64_t limit_bytes);
void stack_unmap(tapvm_store *store);
/* When the store has no frames: frees the memory that a deep recursion has left behind. */
void stack_trim(tapvm_store *store);

/* Where the next frame can go. */
struct frame *free_guest_stack(const tapvm_store *store);

/* Whether compiled code may be entered from here. The interpreter needs no native stack. */
bool stack_admits_compiled_code(tapvm_store *store);

/* Before compiled code runs, or goes on. */
static inline void stack_forget_end(tapvm_store *store)
{
    store->stack_end = store->stack_safe_end;
}

/* A frame is pushed before it is checked. If this is true of it, call stack_check. */
static inline bool stack_may_be_full(const tapvm_store *store, const struct frame *frame,
                                     size_t frame_bytes)
{
    return (const char *)frame + frame_bytes > store->stack_end;
}

/* Pops the top frame and traps, unless there is room for it after all. */
void stack_check(tapvm_store *store);

#endif
