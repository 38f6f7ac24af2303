/* Translates the atomic instructions. A wait is a safepoint, like a call. */
#include "vm/interp/translate/translator.h"
#include "vm/runtime/atomics.h"

void translate_atomic(struct translator *t)
{
    const struct wasm_step *step = t->step;
    bool waits = opcode_is_wait(step->instruction.opcode);
    truncate_stack(t, t->height - step->input_count);
    /* A frame always has this slot. It stands in for absent inputs and an absent result. */
    uint32_t spare = slot_at_height(t, t->height);
    uint32_t inputs[ATOMIC_INPUTS] = {spare, spare, spare};
    for (uint32_t i = 0; i < step->input_count; i++)
        inputs[i] = exact_slot(t, &t->stack[t->height + i]);
    if (waits)
        settle_all(t);

    struct result result = step->result_count ? plan_result(t) : (struct result){.slot = spare};
    if (waits) {
        emit_terminator(t, &wait_op);
    } else {
        mark_fault(t);
        emit_op(t, op_atomic);
    }
    for (uint32_t i = 0; i < ATOMIC_INPUTS; i++)
        emit_cell(t, inputs[i]);
    struct atomic_access access = atomic_access_of(&step->instruction);
    emit_wide(t, access.offset);
    emit_cell(t, access.memory);
    emit_cell(t, access.opcode);
    emit_cell(t, result.slot);
    if (waits)
        mark_position(t, AT_CALL, step->instruction.offset);
    t->acc_slot = NO_SLOT;
    if (step->result_count)
        finish_result(t, result, opcode_effects[step->instruction.opcode].result, TAPVM_I64);
}
