/* Questions that both translators ask about a function's steps. */
#ifndef VM_CODE_STEPS_H
#define VM_CODE_STEPS_H

#include "vm/code/threaded_code.h"
#include "vm/flow/graph.h"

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
    /* The runtime fires the return of one that never goes on: see vm/runtime/site.h. */
    bool goes_on =
        opcode != OP_UNREACHABLE && !opcode_is_throw(opcode) && !opcode_is_tail_call(opcode);
    return (struct step_events){
        .enter = returns ? SITE_ENTER : SITE_ENTER_ONLY,
        .returns_before = returns && goes_on && opcode_is_control(opcode),
        .returns_after = returns && goes_on && !opcode_is_control(opcode),
        .after = opcode_is_call(opcode) || opcode_is_wait(opcode) ? AT_RESUMED : AT_RETURNED,
    };
}

/* The `else`, `end` or the like that closes the unreachable code which starts at this step. */
static inline const struct wasm_step *wasm_skip_unreachable(const struct wasm_step *step)
{
    while (!opcode_divides_block(step->instruction.opcode) &&
           !opcode_closes_block(step->instruction.opcode))
        step += step->span + 1;
    return step;
}

/* Whether the loop that this block enters is in no other, and has another in it. */
static inline bool enters_loop_nest(const struct basic_block *block)
{
    return block->loop == NO_BLOCK && block[1].holds_loop;
}

#endif
