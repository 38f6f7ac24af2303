/* Translates calls. A call is a safepoint, so all that stays on the stack is settled. */
#include <sys/param.h>

#include "vm/interp/translate/translator.h"

static bool takes_vectors(const tapvm_signature *signature)
{
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        if (signature->parameters[i] == TAPVM_V128)
            return true;
    return false;
}

static void emit_callee(struct translator *t, const tapvm_signature *signature, uint32_t index_slot)
{
    const struct wasm_instruction *call = &t->step->instruction;
    tapvm_module *module = t->function->module;
    bool has_vectors = takes_vectors(signature);
    bool is_tail = opcode_is_tail_call(call->opcode);
    if (opcode_is_reference_call(call->opcode)) {
        const struct terminator *op = has_vectors ? &call_ref_with_vectors_op : &call_ref_op;
        emit_terminator(t, is_tail ? &tail_call_ref_op : op);
        emit_cell(t, index_slot);
    } else if (!opcode_is_direct_call(call->opcode)) {
        const struct terminator *op =
            has_vectors ? &call_indirect_with_vectors_op : &call_indirect_op;
        emit_terminator(t, is_tail ? &tail_call_indirect_op : op);
        emit_cell(t, index_slot);
        emit_cell(t, call->second_index);
        emit_wide(t, (uintptr_t)module->signatures[call->index]);
    } else if (is_tail) {
        emit_terminator(t, &tail_call_op);
        emit_cell(t, call->index);
    } else if (has_vectors || call->index < t->wasm->imported[WASM_FUNCTION]) {
        emit_terminator(t, has_vectors ? &call_with_vectors_op : &call_import_op);
        emit_cell(t, call->index);
    } else {
        emit_terminator(t, &call_ops[MIN(signature->parameter_count, CALL_FORMS - 1)]);
        emit_wide(t, (uintptr_t)&module->functions[call->index]);
    }
}

void translate_call(struct translator *t)
{
    const struct wasm_instruction *call = &t->step->instruction;
    const tapvm_signature *signature = wasm_call_signature(t->wasm, call);
    uint32_t index_slot = NO_SLOT;
    bool is_tail = opcode_is_tail_call(call->opcode);
    if (!opcode_is_direct_call(call->opcode)) {
        struct operand index = pop(t);
        index_slot = exact_slot(t, &index);
    }
    truncate_stack(t, t->height - signature->parameter_count);
    struct operand *arguments = &t->stack[t->height];
    for (uint32_t i = 0; i < signature->parameter_count; i++) {
        /* A tail call copies its arguments over the locals, from the first on. */
        if (exact_slot(t, &arguments[i]) < slot_of_local(i) && is_tail)
            settle(t, &arguments[i]);
    }
    settle_all(t);

    bool has_one_result = signature->result_count == 1 && !is_tail;
    struct result result = {.slot = slot_at_height(t, t->height)};
    if (has_one_result)
        result = plan_result(t);
    emit_callee(t, signature, index_slot);
    emit_cell(t, (uint32_t)t->function->frame_bytes);
    emit_cell(t, signature->parameter_count);
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        emit_cell(t, arguments[i].slot);
    emit_cell(t, result.slot);
    if (is_tail)
        return mark_last_position(t);
    mark_position(t, AT_CALL, call->offset);

    if (has_one_result) {
        finish_result(t, result, signature->results[0], TAPVM_I64);
    } else {
        t->acc_slot = NO_SLOT;
        push_settled(t, signature->results, signature->result_count);
    }
}
