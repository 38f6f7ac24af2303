/*
 * The stack that people are shown, innermost first. It is that of vm/code/walk.h, whose rules
 * apply, except in Go: there it is the running goroutine's (vm/symbols/go/go_stack.h). An
 * uncaught exception has left its frames by the time that it ends a call, so they are added.
 */
#ifndef VM_RUNTIME_CALL_STACK_H
#define VM_RUNTIME_CALL_STACK_H

#include "vm/code/walk.h"
#include "vm/state/store.h"
#include "vm/symbols/go/go_stack.h"

struct call_frame {
    struct function *function;
    struct walk_place place;
    const struct frame *interpreted; /* NULL unless the interpreter runs it */
};

struct call_stack {
    bool is_go;
    bool is_truncated;  /* the outer frames are unknown */
    uint64_t goroutine; /* its id, or 0 */

    /* The rest is private. */
    tapvm_store *store;
    const struct exception_history *uncaught;
    struct walk walk;
    ARRAY(struct call_frame) wasm;
    struct go_stack_frames go;
    size_t next;
};

/* Has at least the innermost `most` frames. See struct go_stack for `follows_yield`. */
struct call_stack call_stack_open(tapvm_store *store, size_t most, bool follows_yield);
bool call_stack_next(struct call_stack *stack, struct call_frame *frame);
/* Of its innermost frame. Callers whose number is unknown count as one. */
uint32_t call_stack_depth(const struct call_stack *stack);
void call_stack_close(struct call_stack *stack);

static inline tapvm_place call_frame_place(struct call_frame frame)
{
    return (tapvm_place){frame.function->id, frame.place.offset, frame.place.tier};
}

#endif
