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

static struct type_text describe(wasm_type type)
{
    if (wasm_erase(type) != TYPE_UNKNOWN)
        return wasm_type_text(type);
    return type == TYPE_UNKNOWN ? (struct type_text){"a value"} : (struct type_text){"a reference"};
}

bool stack_charge(struct type_stack *stack, uint32_t comparisons)
{
    stack->comparisons_left -= comparisons;
    if (stack->comparisons_left < 0)
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_LIMIT,
                    "the code compares too many long lists of types");
    return stack->comparisons_left >= 0;
}

static bool matches(const struct type_stack *stack, wasm_type found, wasm_type expected)
{
    if (found == expected || found == TYPE_UNKNOWN || expected == TYPE_UNKNOWN)
        return true;
    if (found == TYPE_UNKNOWN_REFERENCE)
        return type_is_reference(expected);
    return wasm_matches(stack->module, found, expected);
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

void stack_push_higher(struct type_stack *stack, wasm_type type)
{
    if (reserve_height(stack, stack->height + 1))
        stack->types[stack->height++] = type;
}

wasm_type stack_pop_checked(struct type_stack *stack, wasm_type expected)
{
    if (stack->height == stack->floor) {
        if (!stack_control(stack, 0)->is_unreachable)
            stack_fail(stack, "type mismatch: expected %s, found nothing", describe(expected).text);
        return TYPE_UNKNOWN;
    }
    wasm_type found = stack->types[--stack->height];
    if (!matches(stack, found, expected))
        stack_fail(stack, "type mismatch: expected %s, found %s", describe(expected).text,
                   describe(found).text);
    return found;
}

wasm_type stack_pop_reference(struct type_stack *stack)
{
    wasm_type found = stack_pop_checked(stack, TYPE_UNKNOWN);
    if (!type_is_reference(found))
        stack_fail(stack, "type mismatch: expected a reference, found %s", describe(found).text);
    return found;
}

void stack_push_all(struct type_stack *stack, const wasm_type *types, uint32_t count)
{
    if (!count || !reserve_height(stack, stack->height + count))
        return;
    memcpy(stack->types + stack->height, types, count * sizeof(*types));
    stack->height += count;
}

bool stack_types_match(struct type_stack *stack, const wasm_type *subs, const wasm_type *supers,
                       uint32_t count)
{
    if (!count || memcmp(subs, supers, count * sizeof(*subs)) == 0)
        return true;
    if (!stack_charge(stack, count))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!matches(stack, subs[i], supers[i]))
            return false;
    return true;
}

/* Only a `select` of two unknowns pushes an unknown, which so always lies on the block's floor. */
void stack_expect_all(struct type_stack *stack, const wasm_type *types, uint32_t count)
{
    if (!count)
        return;
    uint32_t known = stack->height - stack->floor;
    if (known && stack->types[stack->floor] == TYPE_UNKNOWN)
        known--;
    known = MIN(known, count);
    if ((known == count || stack_control(stack, 0)->is_unreachable) &&
        stack_types_match(stack, stack->types + stack->height - known, types + count - known,
                          known))
        return;
    while (count) /* to say which one is wrong */
        stack_pop_checked(stack, types[--count]);
}

void stack_pop_all(struct type_stack *stack, const wasm_type *types, uint32_t count)
{
    stack_expect_all(stack, types, count);
    stack->height -= MIN(count, stack->height - stack->floor);
}

static void push_control(struct type_stack *stack, enum opcode opcode,
                         const struct wasm_signature *type)
{
    struct control control = {.type = *type,
                              .first_set = (uint32_t)stack->set_locals.count,
                              .floor = stack->height,
                              .opcode = opcode};
    if (stack->controls.count > WASM_MAX_NESTING)
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_LIMIT,
                    "blocks nest more than %u deep", WASM_MAX_NESTING);
    else if (!ARRAY_PUSH(&stack->controls, control))
        reader_fail_without_memory(&stack->reader);
    stack->floor = stack->height;
}

void stack_begin(struct type_stack *stack, const struct wasm_signature *type)
{
    stack->height = stack->max_height = 0;
    stack->memory = stack->module->main_memory;
    stack->names_memory = false;
    stack->controls.count = stack->set_locals.count = 0;
    push_control(stack, OP_BLOCK, type);
}

void stack_open(struct type_stack *stack, enum opcode opcode, const struct wasm_signature *type)
{
    if (!type->parameter_count)
        return push_control(stack, opcode, type);
    stack_pop_all(stack, type->parameters, type->parameter_count);
    push_control(stack, opcode, type);
    stack_push_all(stack, type->parameters, type->parameter_count);
}

static inline void pop_results(struct type_stack *stack, const struct wasm_signature *type)
{
    if (type->result_count)
        stack_pop_all(stack, type->results, type->result_count);
    if (stack->height != stack->floor)
        stack_fail(stack, "type mismatch: %s is left on the stack",
                   describe(stack->types[stack->height - 1]).text);
    while (stack->set_locals.count > stack_control(stack, 0)->first_set)
        stack->local_types[stack->set_locals.items[--stack->set_locals.count]] |= LOCAL_IS_UNSET;
}

void stack_else(struct type_stack *stack)
{
    struct control *control = stack_control(stack, 0);
    if (control->opcode != OP_IF)
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_MALFORMED, "else without if");
    pop_results(stack, &control->type);
    control->opcode = OP_ELSE;
    control->is_unreachable = false;
    stack_push_all(stack, control->type.parameters, control->type.parameter_count);
}

void stack_catch(struct type_stack *stack, enum opcode opcode)
{
    struct control *control = stack_control(stack, 0);
    if (control->opcode != OP_TRY && control->opcode != OP_CATCH)
        return reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_MALFORMED,
                           "catch without try, or after catch_all");
    pop_results(stack, &control->type);
    if (control->opcode == OP_TRY)
        stack_push(stack, TAPVM_EXNREF);
    stack->floor = control->floor = stack->height;
    control->opcode = opcode;
    control->is_unreachable = false;
}

void stack_end(struct type_stack *stack)
{
    const struct control *control = stack_control(stack, 0);
    const struct wasm_signature *type = &control->type;
    pop_results(stack, type);
    stack->height -= control_is_catch(control);
    if (control->opcode == OP_IF &&
        (type->parameter_count != type->result_count ||
         !stack_types_match(stack, type->parameters, type->results, type->result_count)))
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

void stack_note_set(struct type_stack *stack, uint32_t local)
{
    stack->local_types[local] &= ~LOCAL_IS_UNSET;
    if (!ARRAY_PUSH(&stack->set_locals, local))
        reader_fail_without_memory(&stack->reader);
}
