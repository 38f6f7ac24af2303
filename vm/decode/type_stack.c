/* Lists of types, blocks, and the slow paths of the validator's stacks. */
#include "vm/decode/type_stack.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "probes/base/text.h"
#include "vm/module/encoding.h"

void stack_fail(struct type_stack *stack, const char *format, ...)
{
    if (stack->reader.error)
        return;
    char message[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    stack->reader.at = stack->instruction;
    const char *name = opcode_rows[read_opcode(&stack->reader)].name;
    reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_INVALID, "%s: %s", name, message);
}

static const char *describe(tapvm_type type)
{
    return type == TYPE_UNKNOWN ? "a value" : type_name(type);
}

static bool reserve_height(struct type_stack *stack, uint32_t height)
{
    if (height > WASM_MAX_HEIGHT) {
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_LIMIT,
                    "more than %u values on the operand stack", WASM_MAX_HEIGHT);
        return false;
    }
    stack->max_height = MAX(stack->max_height, height);
    return true;
}

void stack_push_higher(struct type_stack *stack, tapvm_type type)
{
    if (reserve_height(stack, stack->height + 1))
        stack->types[stack->height++] = type;
}

tapvm_type stack_pop_checked(struct type_stack *stack, tapvm_type expected)
{
    if (stack->height == stack->floor) {
        if (!stack_control(stack, 0)->is_unreachable)
            stack_fail(stack, "type mismatch: expected %s, found nothing", describe(expected));
        return TYPE_UNKNOWN;
    }
    tapvm_type found = stack->types[--stack->height];
    if (found != expected && found != TYPE_UNKNOWN && expected != TYPE_UNKNOWN)
        stack_fail(stack, "type mismatch: expected %s, found %s", describe(expected),
                   describe(found));
    return found;
}

void stack_push_all(struct type_stack *stack, const tapvm_type *types, uint32_t count)
{
    if (!count || !reserve_height(stack, stack->height + count))
        return;
    memcpy(stack->types + stack->height, types, count * sizeof(*types));
    stack->height += count;
}

static bool same_types(const tapvm_type *first, const tapvm_type *second, uint32_t count)
{
    return !count || memcmp(first, second, count * sizeof(*first)) == 0;
}

/*
 * A byte or two of code can name a thousand types, so they are compared in bulk. Only a `select`
 * of two unknowns pushes an unknown, which therefore always lies on the block's floor.
 */
void stack_expect_all(struct type_stack *stack, const tapvm_type *types, uint32_t count)
{
    if (!count)
        return;
    uint32_t known = stack->height - stack->floor;
    if (known && stack->types[stack->floor] == TYPE_UNKNOWN)
        known--;
    known = MIN(known, count);
    if ((known == count || stack_control(stack, 0)->is_unreachable) &&
        same_types(stack->types + stack->height - known, types + count - known, known))
        return;
    while (count) /* to say which one is wrong */
        stack_pop_checked(stack, types[--count]);
}

void stack_pop_all(struct type_stack *stack, const tapvm_type *types, uint32_t count)
{
    stack_expect_all(stack, types, count);
    stack->height -= MIN(count, stack->height - stack->floor);
}

static void push_control(struct type_stack *stack, enum opcode opcode, const tapvm_signature *type)
{
    struct control control = {.type = type, .floor = stack->height, .opcode = opcode};
    if (stack->controls.count > WASM_MAX_NESTING)
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_LIMIT,
                    "blocks nest more than %u deep", WASM_MAX_NESTING);
    else if (!ARRAY_PUSH(&stack->controls, control))
        reader_fail_without_memory(&stack->reader);
    stack->floor = stack->height;
}

void stack_begin(struct type_stack *stack, const tapvm_signature *type)
{
    stack->height = stack->max_height = 0;
    stack->controls.count = 0;
    push_control(stack, OP_BLOCK, type);
}

void stack_open(struct type_stack *stack, enum opcode opcode, const tapvm_signature *type)
{
    stack_pop_all(stack, type->parameters, type->parameter_count);
    push_control(stack, opcode, type);
    stack_push_all(stack, type->parameters, type->parameter_count);
}

static void pop_results(struct type_stack *stack, const tapvm_signature *type)
{
    stack_pop_all(stack, type->results, type->result_count);
    if (stack->height != stack->floor)
        stack_fail(stack, "type mismatch: %s is left on the stack",
                   describe(stack->types[stack->height - 1]));
}

void stack_else(struct type_stack *stack)
{
    struct control *control = stack_control(stack, 0);
    if (control->opcode != OP_IF)
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_MALFORMED, "else without if");
    pop_results(stack, control->type);
    control->opcode = OP_ELSE;
    control->is_unreachable = false;
    stack_push_all(stack, control->type->parameters, control->type->parameter_count);
}

void stack_end(struct type_stack *stack)
{
    const struct control *control = stack_control(stack, 0);
    const tapvm_signature *type = control->type;
    pop_results(stack, type);
    if (control->opcode == OP_IF &&
        (type->parameter_count != type->result_count ||
         !same_types(type->parameters, type->results, type->result_count)))
        stack_fail(stack, "type mismatch: an if without else must leave the types that it takes");
    if (--stack->controls.count)
        stack->floor = stack_control(stack, 0)->floor;
    stack_push_all(stack, type->results, type->result_count);
}

void stack_make_unreachable(struct type_stack *stack)
{
    stack->height = stack->floor;
    stack_control(stack, 0)->is_unreachable = true;
}
