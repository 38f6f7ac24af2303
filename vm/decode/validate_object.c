/* https://webassembly.github.io/spec/core/valid/instructions.html#aggregate-instructions */
#include "vm/decode/validate_object.h"

#include <sys/param.h>

#include "vm/decode/validate_storage.h"
#include "vm/module/encoding.h"
#include "vm/module/instruction.h"

static const struct wasm_defined_type *read_type(struct type_stack *stack, enum wasm_form form)
{
    uint32_t index;
    return read_type_index(&stack->reader, stack->module, form, &index);
}

static void pop_numbers(struct type_stack *stack, unsigned count)
{
    while (count-- > 0)
        stack_pop(stack, TAPVM_I32);
}

static void expect_default(struct type_stack *stack, const struct wasm_defined_type *type)
{
    if (!type->is_defaultable)
        stack_fail(stack, "a reference that cannot be null has no default value");
}

static void expect_mutable(struct type_stack *stack, const struct wasm_defined_type *type,
                           uint32_t field)
{
    if (!type->fields[field].is_mutable)
        stack_fail(stack, "immutable %s", type->form == WASM_ARRAY_FORM ? "array" : "field");
}

static void check_get(struct type_stack *stack, const struct wasm_defined_type *type,
                      uint32_t field, bool extends)
{
    if (extends != field_is_packed(&type->fields[field]))
        stack_fail(stack, extends ? "the field is not packed" : "a packed field needs _s or _u");
    stack_pop(stack, type->references[0]);
    stack_push(stack, type->exact.parameters[field]);
}

static void check_struct(struct type_stack *stack, enum opcode opcode)
{
    const struct wasm_defined_type *type = read_type(stack, WASM_STRUCT_FORM);
    if (!type)
        return;
    if (opcode == OP_STRUCT_NEW || opcode == OP_STRUCT_NEW_DEFAULT) {
        if (opcode == OP_STRUCT_NEW)
            stack_pop_all(stack, type->exact.parameters, type->exact.parameter_count);
        else
            expect_default(stack, type);
        return stack_push(stack, type->references[1]);
    }
    uint32_t field;
    if (!read_index(&stack->reader, type->exact.parameter_count, "field", &field))
        return;
    if (opcode != OP_STRUCT_SET)
        return check_get(stack, type, field, opcode != OP_STRUCT_GET);
    expect_mutable(stack, type, field);
    stack_pop(stack, type->exact.parameters[field]);
    stack_pop(stack, type->references[0]);
}

static void pop_fixed_elements(struct type_stack *stack, wasm_type element)
{
    uint32_t count = read_u32(&stack->reader);
    if (count > WASM_MAX_FIELDS)
        return reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_LIMIT,
                           "array.new_fixed has more than %u operands", WASM_MAX_FIELDS);
    /* One pop past the block's floor fails, or shows that all the others would succeed. */
    count = MIN(count, stack->height - stack->floor + 1);
    if (stack_charge(stack, count))
        while (count-- > 0)
            stack_pop(stack, element);
}

/* The segment that an array is made or filled from, and the offset and the count in it. */
static void check_segment(struct type_stack *stack, const struct code_context *context,
                          wasm_type element, bool is_data)
{
    uint32_t index;
    if (is_data) {
        read_data_index(stack, context);
        if (type_is_reference(element))
            stack_fail(stack, "array type is not numeric or vector");
    } else if (read_index(&stack->reader, stack->module->element_count, "elem segment", &index) &&
               !wasm_matches(stack->module, stack->module->elements[index].exact, element)) {
        stack_fail(stack, "type mismatch: the array cannot hold the items of segment %u", index);
    }
    pop_numbers(stack, 2);
}

static void check_new_array(struct type_stack *stack, const struct code_context *context,
                            enum opcode opcode, const struct wasm_defined_type *type)
{
    wasm_type element = type->exact.parameters[0];
    if (opcode == OP_ARRAY_NEW) {
        pop_numbers(stack, 1);
        stack_pop(stack, element);
    } else if (opcode == OP_ARRAY_NEW_DEFAULT) {
        expect_default(stack, type);
        pop_numbers(stack, 1);
    } else if (opcode == OP_ARRAY_NEW_FIXED) {
        pop_fixed_elements(stack, element);
    } else {
        check_segment(stack, context, element, opcode == OP_ARRAY_NEW_DATA);
    }
    stack_push(stack, type->references[1]);
}

static void check_copy_source(struct type_stack *stack, const struct wasm_defined_type *target)
{
    const struct wasm_defined_type *source = read_type(stack, WASM_ARRAY_FORM);
    if (!source)
        return;
    if (source->fields->bytes != target->fields->bytes ||
        !wasm_matches(stack->module, source->exact.parameters[0], target->exact.parameters[0]))
        stack_fail(stack, "array types do not match");
    pop_numbers(stack, 2);
    stack_pop(stack, source->references[0]);
}

static void check_array(struct type_stack *stack, const struct code_context *context,
                        enum opcode opcode)
{
    const struct wasm_defined_type *type = read_type(stack, WASM_ARRAY_FORM);
    if (!type)
        return;
    if (opcode <= OP_ARRAY_NEW_ELEM)
        return check_new_array(stack, context, opcode, type);
    if (opcode <= OP_ARRAY_GET_U) {
        pop_numbers(stack, 1);
        return check_get(stack, type, 0, opcode != OP_ARRAY_GET);
    }
    expect_mutable(stack, type, 0);
    if (opcode == OP_ARRAY_SET || opcode == OP_ARRAY_FILL) {
        pop_numbers(stack, opcode == OP_ARRAY_FILL);
        stack_pop(stack, type->exact.parameters[0]);
    } else if (opcode == OP_ARRAY_COPY) {
        check_copy_source(stack, type);
    } else {
        check_segment(stack, context, type->exact.parameters[0], opcode == OP_ARRAY_INIT_DATA);
    }
    pop_numbers(stack, 1);
    stack_pop(stack, type->references[0]);
}

/* The label takes the values below, and then `last` if that is a reference. They stay below. */
static void check_branch_with(struct type_stack *stack, uint32_t depth, wasm_type last)
{
    if (depth >= stack->controls.count)
        return stack_fail(stack, "unknown label %u", depth);
    struct type_list carried = stack_label(stack, depth);
    bool has_last = type_is_reference(last);
    if (has_last && !carried.count)
        return stack_fail(stack, "type mismatch: label %u takes no reference", depth);
    if (has_last)
        stack_push(stack, last);
    stack_pop_all(stack, carried.types, carried.count);
    stack_push_all(stack, carried.types, carried.count - has_last);
}

static void check_null_branch(struct type_stack *stack, enum opcode opcode)
{
    uint32_t depth = read_u32(&stack->reader);
    wasm_type present = stack_pop_reference(stack) | WASM_NON_NULL;
    check_branch_with(stack, depth, opcode == OP_BR_ON_NULL ? TAPVM_I32 : present);
    if (opcode == OP_BR_ON_NULL)
        stack_push(stack, present);
}

static void check_cast(struct type_stack *stack, enum opcode opcode)
{
    struct wasm_instruction instruction;
    stack->reader.at = stack->instruction;
    read_instruction(&stack->reader, stack->module, &instruction);
    wasm_type source = instruction.cast.source, target = instruction.cast.target;
    if (opcode < OP_BR_ON_CAST) {
        stack_pop(stack, wasm_erase(target));
        return stack_push(stack, opcode <= OP_REF_TEST_NULL ? TAPVM_I32 : target);
    }
    if (!wasm_matches(stack->module, target, source))
        stack_fail(stack, "type mismatch: %s is no subtype of %s", wasm_type_text(target).text,
                   wasm_type_text(source).text);
    stack_pop(stack, source);
    wasm_type rest = source | (~target & WASM_NON_NULL);
    check_branch_with(stack, instruction.cast.label, opcode == OP_BR_ON_CAST ? target : rest);
    stack_push(stack, opcode == OP_BR_ON_CAST ? rest : target);
}

static void check_conversion(struct type_stack *stack, tapvm_type from, tapvm_type to)
{
    wasm_type found = stack_pop_checked(stack, from);
    stack_push(stack, to | (found == TYPE_UNKNOWN ? WASM_NON_NULL : found & WASM_NON_NULL));
}

static void check_unary(struct type_stack *stack, wasm_type input, wasm_type result)
{
    stack_pop(stack, input);
    stack_push(stack, result);
}

void check_object_instruction(struct type_stack *stack, const struct code_context *context,
                              enum opcode opcode)
{
    switch (opcode) {
    case OP_REF_EQ:
        stack_pop(stack, WASM_EQREF);
        return check_unary(stack, WASM_EQREF, TAPVM_I32);
    case OP_REF_AS_NON_NULL:
        return stack_push(stack, stack_pop_reference(stack) | WASM_NON_NULL);
    case OP_BR_ON_NULL:
    case OP_BR_ON_NON_NULL:
        return check_null_branch(stack, opcode);
    case OP_STRUCT_NEW ... OP_STRUCT_SET:
        return check_struct(stack, opcode);
    case OP_ARRAY_LEN:
        return check_unary(stack, WASM_ARRAYREF, TAPVM_I32);
    case OP_REF_TEST ... OP_BR_ON_CAST_FAIL:
        return check_cast(stack, opcode);
    case OP_ANY_CONVERT_EXTERN:
        return check_conversion(stack, TAPVM_EXTERNREF, TAPVM_ANYREF);
    case OP_EXTERN_CONVERT_ANY:
        return check_conversion(stack, TAPVM_ANYREF, TAPVM_EXTERNREF);
    case OP_REF_I31:
        return check_unary(stack, TAPVM_I32, WASM_I31REF | WASM_NON_NULL);
    case OP_I31_GET_S:
    case OP_I31_GET_U:
        return check_unary(stack, WASM_I31REF, TAPVM_I32);
    default:
        return check_array(stack, context, opcode);
    }
}
