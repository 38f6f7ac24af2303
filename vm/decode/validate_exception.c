#include "vm/decode/validate_exception.h"

#include "vm/module/encoding.h"
#include "vm/module/instruction.h"

static const struct wasm_signature no_payload;

static const struct wasm_signature *payload_of(struct type_stack *stack, uint32_t tag)
{
    if (tag < stack->module->tag_count)
        return &stack->module->types[stack->module->tags[tag]].exact;
    stack_fail(stack, "unknown tag %u", tag);
    return &no_payload;
}

static void check_clause(struct type_stack *stack, struct wasm_catch clause)
{
    const struct wasm_signature *tag = clause.has_tag ? payload_of(stack, clause.tag) : &no_payload;
    if (clause.label >= stack->controls.count)
        return stack_fail(stack, "unknown label %u", clause.label);
    struct type_list carried = stack_label(stack, clause.label);
    if (carried.count != tag->parameter_count + clause.keeps_ref ||
        !stack_types_match(stack, tag->parameters, carried.types, tag->parameter_count) ||
        (clause.keeps_ref && !wasm_matches(stack->module, TAPVM_EXNREF | WASM_NON_NULL,
                                           carried.types[carried.count - 1])))
        stack_fail(stack, "type mismatch: label %u does not take what its clause catches",
                   clause.label);
}

static void check_try(struct type_stack *stack, enum opcode opcode)
{
    struct reader *reader = &stack->reader;
    struct wasm_signature type;
    read_block_type(reader, stack->module, &type);
    for (uint32_t left = opcode == OP_TRY_TABLE ? read_u32(reader) : 0; left && !reader->error;
         left--)
        check_clause(stack, read_catch(reader));
    stack_open(stack, opcode, &type);
}

static void check_catch(struct type_stack *stack, enum opcode opcode)
{
    const struct wasm_signature *tag =
        opcode == OP_CATCH ? payload_of(stack, read_u32(&stack->reader)) : &no_payload;
    stack_catch(stack, opcode);
    stack_push_all(stack, tag->parameters, tag->parameter_count);
}

static void check_delegate(struct type_stack *stack)
{
    uint32_t depth;
    if (stack_control(stack, 0)->opcode != OP_TRY)
        return reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_MALFORMED,
                           "delegate without try");
    stack_end(stack);
    read_index(&stack->reader, (uint32_t)stack->controls.count, "label", &depth);
}

static void check_throw(struct type_stack *stack, enum opcode opcode)
{
    uint32_t depth;
    if (opcode == OP_THROW) {
        const struct wasm_signature *tag = payload_of(stack, read_u32(&stack->reader));
        stack_pop_all(stack, tag->parameters, tag->parameter_count);
    } else if (opcode == OP_THROW_REF) {
        stack_pop(stack, TAPVM_EXNREF);
    } else if (read_index(&stack->reader, (uint32_t)stack->controls.count, "label", &depth) &&
               !control_is_catch(stack_control(stack, depth))) {
        stack_fail(stack, "invalid rethrow label: %u is not that of a catch", depth);
    }
    stack_make_unreachable(stack);
}

void check_exception_instruction(struct type_stack *stack, enum opcode opcode)
{
    if (opcode_opens_block(opcode))
        check_try(stack, opcode);
    else if (opcode_divides_block(opcode))
        check_catch(stack, opcode);
    else if (opcode == OP_DELEGATE)
        check_delegate(stack);
    else
        check_throw(stack, opcode);
}
