/* Questions that both translators ask about a function's steps. */
#ifndef VM_CODE_STEPS_H
#define VM_CODE_STEPS_H

#include "vm/code/threaded_code.h"
#include "vm/flow/outline.h"

/* The events of a step that has needs. Its enter always fires, before all else. */
struct step_events {
    enum site_event enter;
    bool returns_before; /* a control instruction's return fires before control leaves it */
    bool returns_after;
    enum position_kind after; /* where the frame stands then */
};

static inline struct step_events step_events_for(enum opcode opcode, unsigned needs)
{
    bool returns = needs & TAPVM_NEEDS_RETURN;
    return (struct step_events){
        .enter = returns ? SITE_ENTER : SITE_ENTER_ONLY,
        .returns_before = returns && opcode_is_control(opcode) && opcode != OP_UNREACHABLE,
        .returns_after = returns && !opcode_is_control(opcode),
        .after = opcode_is_call(opcode) ? AT_RESUMED : AT_RETURNED,
    };
}

/* The `else` or `end` that closes the unreachable code which starts at this step. */
static inline const struct wasm_step *wasm_skip_unreachable(const struct wasm_step *step)
{
    for (size_t depth = 0;; step++) {
        enum opcode opcode = step->instruction.opcode;
        if (opcode_opens_block(opcode))
            depth++;
        else if (!depth && (opcode == OP_ELSE || opcode == OP_END))
            return step;
        else if (opcode == OP_END)
            depth--;
    }
}

/* Whether a loop that something branches to lies within the block that opens at this step. */
static inline bool wasm_loop_holds_loop(const struct wasm_step *loop)
{
    for (const struct wasm_step *step = loop + 1; step < loop + loop->span; step++)
        if (step->instruction.opcode == OP_LOOP && step->ends_block)
            return true;
    return false;
}

#endif
