/* https://webassembly.github.io/spec/core/exec/modules.html#instantiation */
#include "vm/runtime/objects/initializers.h"

#include "probes/base/error.h"
#include "vm/module/instruction.h"
#include "vm/runtime/objects/object_instructions.h"

static uint64_t calculate(enum opcode opcode, uint64_t left, uint64_t right)
{
    uint64_t result = opcode == OP_I32_ADD || opcode == OP_I64_ADD   ? left + right
                      : opcode == OP_I32_SUB || opcode == OP_I64_SUB ? left - right
                                                                     : left * right;
    return opcode_effects[opcode].result == TAPVM_I32 ? (uint32_t)result : result;
}

/* From its inputs to its result, at the same place. */
static enum trap_kind run_instruction(tapvm_instance *instance,
                                      const struct wasm_instruction *instruction,
                                      union slot *operands)
{
    enum opcode opcode = instruction->opcode;
    if (opcode_is_on_objects(opcode))
        return run_object_instruction(instance, opcode, instruction->index,
                                      instruction->second_index, operands);
    if (opcode_effects[opcode].input_count) {
        operands[0].bits = calculate(opcode, operands[0].bits, operands[1].bits);
    } else {
        struct wasm_constant plain = {opcode, {instruction->bits[0], instruction->bits[1]}};
        operands[0] = instance_evaluate(instance, &plain);
    }
    return NO_TRAP;
}

static enum trap_kind run_expression(tapvm_instance *instance, uint32_t offset, union slot *top)
{
    const struct wasm_module *wasm = instance->module->wasm;
    struct wasm_instruction instruction = {.next_offset = offset};
    for (;;) {
        wasm_decode(wasm, instruction.next_offset, &instruction);
        if (instruction.opcode == OP_END)
            return NO_TRAP;
        top -= wasm_input_count(wasm, &instruction);
        enum trap_kind trap = run_instruction(instance, &instruction, top++);
        if (trap)
            return trap;
    }
}

tapvm_error *evaluate_constant(tapvm_instance *instance, const struct wasm_constant *constant,
                               union slot *value)
{
    if (constant->opcode != WASM_EXPRESSION) {
        *value = instance_evaluate(instance, constant);
        return NULL;
    }
    union slot *stack = calloc(constant->bits[1], sizeof(*stack));
    if (!stack)
        return error_out_of_memory();
    struct heap_root root = {.words = stack, .bytes = constant->bits[1] * sizeof(*stack)};
    LIST_INSERT_HEAD(&instance->store->heap.roots, &root, link);
    enum trap_kind trap = run_expression(instance, (uint32_t)constant->bits[0], stack);
    LIST_REMOVE(&root, link);
    *value = stack[0];
    free(stack);
    return trap ? trap_error(trap) : NULL;
}

static tapvm_error *fill_table(tapvm_instance *instance, uint32_t index)
{
    const struct wasm_constant *initial = &instance->module->wasm->tables[index].initial;
    union slot value = {.ref = NULL};
    tapvm_error *error = evaluate_constant(instance, initial, &value);
    for (size_t i = 0; !error && value.ref && i < instance->tables[index]->size; i++)
        instance->tables[index]->items[i] = value.ref;
    return error;
}

/* Once only, since each evaluation would make another object. */
static tapvm_error *make_items(tapvm_instance *instance, uint32_t index)
{
    const struct wasm_element *element = &instance->module->wasm->elements[index];
    if (!element->has_expressions)
        return NULL;
    void **items = instance->element_values[index] = calloc(element->item_count, sizeof(void *));
    if (!items)
        return error_out_of_memory();
    tapvm_error *error = NULL;
    for (uint32_t i = 0; !error && i < element->item_count; i++) {
        union slot value = {.ref = NULL};
        error = evaluate_constant(instance, &element->items[i], &value);
        items[i] = value.ref;
    }
    return error;
}

tapvm_error *run_initializers(tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    tapvm_error *error = NULL;
    for (uint32_t i = wasm->imported[WASM_GLOBAL]; !error && i < wasm->global_count; i++)
        error =
            evaluate_constant(instance, &wasm->globals[i].initial, instance_global(instance, i));
    for (uint32_t i = wasm->imported[WASM_TABLE]; !error && i < wasm->table_count; i++)
        error = fill_table(instance, i);
    for (uint32_t i = 0; !error && i < wasm->element_count; i++)
        error = make_items(instance, i);
    return error;
}
