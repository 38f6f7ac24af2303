/* Translates the vector instructions, and the plain ones where their operand is a vector. */
#include "vm/interp/translate/translator.h"
#include "vm/state/instance.h"

/* NULL when the step has nothing to do with vectors. */
static op_handler *vector_handler(const struct translator *t)
{
    const struct wasm_instruction *instruction = &t->step->instruction;
    enum opcode opcode = instruction->opcode;
    if (opcode_is_vector(opcode))
        return vector_access_ops[opcode] ?: vector_ops[opcode_without_relaxing(opcode)];
    if (opcode == OP_SELECT || opcode == OP_SELECT_TYPED)
        return t->stack[t->height - 2].type == TAPVM_V128 ? op_vector_select : NULL;
    if ((opcode != OP_GLOBAL_GET && opcode != OP_GLOBAL_SET) ||
        t->wasm->globals[instruction->index].type != TAPVM_V128)
        return NULL;
    bool is_imported = instruction->index < t->wasm->imported[WASM_GLOBAL];
    if (opcode == OP_GLOBAL_GET)
        return is_imported ? op_imported_vector_global_get : op_vector_global_get;
    return is_imported ? op_imported_vector_global_set : op_vector_global_set;
}

static void emit_immediates(struct translator *t, const struct wasm_instruction *instruction)
{
    switch (opcode_effects[instruction->opcode].immediates) {
    case IMMEDIATE_GLOBAL:
        emit_cell(t, instance_global_offset(t->wasm, instruction->index));
        break;
    case IMMEDIATE_ACCESS:
        emit_cell(t, (uint32_t)instruction->memory.offset);
        break;
    case IMMEDIATE_LANE_ACCESS:
        emit_cell(t, (uint32_t)instruction->memory.offset);
        emit_cell(t, instruction->memory.lane);
        break;
    case IMMEDIATE_LANE_OF_2 ... IMMEDIATE_LANE_OF_16:
        emit_cell(t, instruction->index);
        break;
    case IMMEDIATE_V128:
    case IMMEDIATE_SHUFFLE:
        emit_wide(t, instruction->bits[0]);
        emit_wide(t, instruction->bits[1]);
        break;
    default:
        break;
    }
}

bool translate_vector(struct translator *t)
{
    op_handler *handler = vector_handler(t);
    if (!handler)
        return false;
    const struct wasm_step *step = t->step;
    const struct opcode_effect *effect = &opcode_effects[step->instruction.opcode];
    truncate_stack(t, t->height - step->input_count);
    struct operand *inputs = &t->stack[t->height];
    for (uint32_t i = 0; i < step->input_count; i++)
        if (inputs[i].slot == NO_SLOT)
            settle(t, &inputs[i]);

    struct result result = step->result_count ? plan_result(t) : (struct result){0};
    if (effect->access_bytes)
        mark_fault(t);
    emit_op(t, handler);
    if (step->result_count)
        emit_cell(t, result.slot);
    for (uint32_t i = 0; i < step->input_count; i++)
        emit_cell(t, inputs[i].slot);
    emit_immediates(t, &step->instruction);
    tapvm_type type = effect->is_fixed ? effect->result : TAPVM_V128;
    if (step->result_count)
        finish_result(t, result, type, type);
    return true;
}
