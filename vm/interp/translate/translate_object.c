/* Translates the instructions on typed references, structs, arrays and i31. */
#include "vm/interp/translate/translator.h"
#include "vm/state/heap_object.h"

/* Pops the step's inputs. Each is then in some slot, and they stay valid until the next push. */
static const struct operand *take_inputs(struct translator *t)
{
    truncate_stack(t, t->height - t->step->input_count);
    struct operand *inputs = &t->stack[t->height];
    for (uint32_t i = 0; i < t->step->input_count; i++)
        if (inputs[i].slot == NO_SLOT)
            settle(t, &inputs[i]);
    return inputs;
}

/* Up to its result's cell. Every op here that has a result leaves it in the integer accumulator. */
static void begin_op(struct translator *t, op_handler *handler, struct result result)
{
    mark_fault(t);
    emit_op(t, handler);
    emit_cell(t, result.slot);
}

static void end_op(struct translator *t, struct result result)
{
    finish_result(t, result, wasm_object_result(t->wasm, &t->step->instruction), TAPVM_I64);
}

static const struct wasm_field *accessed_field(const struct translator *t)
{
    const struct wasm_instruction *access = &t->step->instruction;
    return &t->wasm->types[access->index].fields[access->second_index];
}

static const struct field_ops *ops_of_field(const struct translator *t)
{
    enum opcode opcode = t->step->instruction.opcode;
    bool is_signed = opcode == OP_STRUCT_GET_S || opcode == OP_ARRAY_GET_S;
    switch (accessed_field(t)->bytes) {
    case 1:
        return &field_ops[is_signed ? FIELD_S8 : FIELD_U8];
    case 2:
        return &field_ops[is_signed ? FIELD_S16 : FIELD_U16];
    case 4:
        return &field_ops[FIELD_32];
    case 8:
        return &field_ops[FIELD_64];
    default:
        return &field_ops[FIELD_128];
    }
}

static void translate_get(struct translator *t, bool is_array)
{
    const struct operand *inputs = take_inputs(t), *last = &inputs[is_array];
    struct result result = plan_result(t);
    enum place place = place_of(t, last, TAPVM_I64);
    const struct field_ops *ops = ops_of_field(t);
    begin_op(t, is_array ? ops->array_get[place] : ops->struct_get[place], result);
    if (is_array)
        emit_cell(t, inputs[0].slot);
    emit_input(t, last, TAPVM_I64, place);
    if (!is_array)
        emit_cell(t, accessed_field(t)->offset);
    end_op(t, result);
}

static void translate_set(struct translator *t, bool is_array)
{
    const struct operand *inputs = take_inputs(t);
    mark_fault(t);
    emit_op(t, is_array ? ops_of_field(t)->array_set : ops_of_field(t)->struct_set);
    emit_cell(t, inputs[0].slot);
    emit_cell(t, inputs[1].slot);
    emit_cell(t, is_array ? inputs[2].slot : accessed_field(t)->offset);
}

static void translate_struct_new(struct translator *t)
{
    const struct defined_type *type = module_type(t->function->module, t->step->instruction.index);
    unsigned size_class = heap_class_for(struct_bytes(type));
    const struct operand *inputs = take_inputs(t);
    struct result result = plan_result(t);
    begin_op(t, op_struct_new, result);
    emit_wide(t, (uintptr_t)type);
    emit_cell(t, size_class);
    emit_cell(t, size_class == HEAP_LARGE_CLASS ? 0 : heap_cell_bytes(size_class));
    emit_cell(t, t->step->input_count);
    for (uint32_t i = 0; i < t->step->input_count; i++) {
        emit_cell(t, inputs[i].slot);
        emit_cell(t, type->fields[i].offset);
        emit_cell(t, type->fields[i].bytes);
    }
    end_op(t, result);
}

void emit_cast_type(struct translator *t)
{
    struct value_type type =
        module_value_type(t->function->module, t->step->instruction.cast.target);
    emit_cell(t, type.shape);
    emit_wide(t, (uintptr_t)type.defined);
}

static void translate_reference_op(struct translator *t)
{
    const struct wasm_instruction *instruction = &t->step->instruction;
    const struct operand *inputs = take_inputs(t);
    struct result result = plan_result(t);
    begin_op(t, reference_ops[instruction->opcode], result);
    for (uint32_t i = 0; i < t->step->input_count; i++)
        emit_cell(t, inputs[i].slot);
    if (opcode_effects[instruction->opcode].immediates == IMMEDIATE_CAST)
        emit_cast_type(t);
    else if (instruction->opcode == OP_REF_FUNC)
        emit_cell(t, instruction->index);
    bool keeps_type = instruction->opcode == OP_REF_AS_NON_NULL;
    finish_result(t, result, keeps_type ? inputs->type : wasm_object_result(t->wasm, instruction),
                  TAPVM_I64);
}

static void translate_in_runtime(struct translator *t)
{
    const struct wasm_instruction *instruction = &t->step->instruction;
    settle_all(t);
    truncate_stack(t, t->height - t->step->input_count);
    begin_op(t, op_object_in_runtime, (struct result){.slot = slot_at_height(t, t->height)});
    emit_cell(t, instruction->opcode);
    emit_cell(t, instruction->index);
    emit_cell(t, instruction->second_index);
    t->acc_slot = NO_SLOT;
    tapvm_type type = wasm_object_result(t->wasm, instruction);
    push_settled(t, &type, t->step->result_count);
}

void translate_object(struct translator *t)
{
    enum opcode opcode = t->step->instruction.opcode;
    switch (opcode) {
    case OP_STRUCT_NEW:
        return translate_struct_new(t);
    case OP_STRUCT_GET ... OP_STRUCT_GET_U:
    case OP_ARRAY_GET ... OP_ARRAY_GET_U:
        return translate_get(t, opcode >= OP_ARRAY_GET);
    case OP_STRUCT_SET:
    case OP_ARRAY_SET:
        return translate_set(t, opcode == OP_ARRAY_SET);
    default:
        return reference_ops[opcode] ? translate_reference_op(t) : translate_in_runtime(t);
    }
}

void translate_reference_branch(struct translator *t)
{
    enum opcode opcode = t->step->instruction.opcode;
    exact_slot(t, &t->stack[t->height - 1]);
    struct operand reference = opcode == OP_BR_ON_NULL ? pop(t) : t->stack[t->height - 1];
    bool is_negated = opcode == OP_BR_ON_NON_NULL || opcode == OP_BR_ON_CAST_FAIL;
    translate_branch_on(t, (struct test){.condition = is_negated ? IF_I64_NE : IF_I64_EQ,
                                         .left = reference,
                                         .type = TAPVM_I64,
                                         .is_cast = opcode >= OP_BR_ON_CAST});
    if (opcode == OP_BR_ON_NULL)
        push(t, reference);
    else if (opcode == OP_BR_ON_NON_NULL)
        truncate_stack(t, t->height - 1);
}
