/*
 * Compiled frames live on the native stack, chained by frame pointers. A gate, which other VMs
 * call an entry frame, stands for one run of them in the chain of guest frames:
 *
 *     store->top -> interpreted frames -> boundary -> gate -> replaced frame -> its caller …
 *                                                     |
 *                                                     exit -> link -> link … until `entry`
 *
 * The replaced frame is the one from which the interpreter entered compiled code. The outermost
 * compiled frame stands in for it, so a walker passes over it.
 */
#ifndef VM_CODE_GATE_H
#define VM_CODE_GATE_H

#include "vm/state/module.h"

/* What a frame pointer points to. */
struct native_link {
    const struct native_link *caller; /* the frame that `return_address` is in */
    uintptr_t return_address;
};

/* It lives on the native stack, behind a frame header whose function is &gate_function. */
struct __attribute__((may_alias)) gate {
    /* The frame pointer of the stub that called compiled code. Its `caller` is no guest's. */
    const struct native_link *entry;
    /*
     * Set while compiled code has called out; its return address is in the innermost compiled
     * frame. While it is NULL the thread's own registers say where it is. Just after an entry or
     * before an exit they may be in a stub or helper, which keep frame pointers too.
     */
    const struct native_link *volatile exit;

    struct native_link fault;    /* `exit` points here after a fault */
    const struct compiled *code; /* the outermost frame's, unless a tail call has replaced that */
    bool uses_frame;             /* that code keeps its values in the replaced frame */
    uint32_t entered_heat;    /* from 1, while the outermost frame is one that came in at a loop */
    struct frame *resumed;    /* the innermost frame that a deoptimisation has rebuilt */
    const union slot *result; /* of the call that that frame has just made, if it has one */
    bool is_handed_back; /* the replaced frame has become a call for the interpreter to begin */

    /* The depth of the frame that this link returns into: see depth.h. */
    const struct native_link *noted_link;
    uint32_t noted_depth;
};

/* Its id is 0 and it has no module. */
extern struct function gate_function;

static inline struct gate *frame_gate(const struct frame *frame)
{
    return frame->function == &gate_function ? (struct gate *)frame->slots : NULL;
}

#endif
