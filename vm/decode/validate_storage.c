/* An address, a size or a count is an i32 or an i64, as its memory or table says. */
#include "vm/decode/validate_storage.h"

#include "vm/module/instruction.h"

/* A range that lies in both has the narrower type. */
static tapvm_type common_address_type(struct wasm_limits first, struct wasm_limits second)
{
    return first.is_64_bit ? wasm_address_type(second) : TAPVM_I32;
}

static void pop_three(struct type_stack *stack, wasm_type first, wasm_type second, wasm_type third)
{
    stack_pop(stack, third);
    stack_pop(stack, second);
    stack_pop(stack, first);
}

/* Memories */

static struct wasm_limits use_memory(struct type_stack *stack, uint32_t index)
{
    if (index >= stack->module->memory_count) {
        stack_fail(stack, "unknown memory %u", index);
        return (struct wasm_limits){0};
    }
    stack->memory = stack->names_memory && stack->memory != index ? WASM_SEVERAL_MEMORIES : index;
    stack->names_memory = true;
    return stack->module->memories[index];
}

static struct wasm_limits read_memory(struct type_stack *stack)
{
    return use_memory(stack, read_u32(&stack->reader));
}

void read_lane(struct type_stack *stack, unsigned lane_count)
{
    uint8_t lane = read_byte(&stack->reader);
    if (lane >= lane_count)
        stack_fail(stack, "invalid lane index %u: the last is %u", lane, lane_count - 1);
}

void read_data_index(struct type_stack *stack, const struct code_context *context)
{
    struct reader *reader = &stack->reader;
    if (context->lacks_data_count)
        reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED, "data count section required");
    uint32_t index;
    read_index(reader, context->data_count, "data segment", &index);
}

void check_access(struct type_stack *stack, enum opcode opcode)
{
    const struct opcode_effect *effect = &opcode_effects[opcode];
    struct wasm_access access = read_memarg(&stack->reader);
    struct wasm_limits memory = use_memory(stack, access.index);
    unsigned natural = (unsigned)__builtin_ctz(effect->access_bytes);
    if (opcode_is_atomic(opcode) && access.align_log2 != natural)
        stack_fail(stack, "atomic alignment must be natural");
    if (access.align_log2 > natural)
        stack_fail(stack, "alignment must not be larger than natural");
    if (!memory.is_64_bit && access.offset > UINT32_MAX)
        stack_fail(stack, "offset out of range for a 32-bit memory");
    if (effect->immediates == IMMEDIATE_LANE_ACCESS)
        read_lane(stack, opcode_lane_count(effect));
    for (unsigned i = effect->input_count; i > 1; i--)
        stack_pop(stack, effect->inputs[i - 1]);
    stack_pop(stack, wasm_address_type(memory));
    if (effect->result_count)
        stack_push(stack, effect->result);
}

void check_memory_instruction(struct type_stack *stack, const struct code_context *context,
                              enum opcode opcode)
{
    if (opcode == OP_MEMORY_INIT || opcode == OP_DATA_DROP)
        read_data_index(stack, context);
    if (opcode == OP_DATA_DROP)
        return;
    struct wasm_limits memory = read_memory(stack);
    tapvm_type address = wasm_address_type(memory);
    switch (opcode) {
    case OP_MEMORY_SIZE:
        return stack_push(stack, address);
    case OP_MEMORY_GROW:
        stack_pop(stack, address);
        return stack_push(stack, address);
    case OP_MEMORY_INIT:
        return pop_three(stack, address, TAPVM_I32, TAPVM_I32);
    case OP_MEMORY_FILL:
        return pop_three(stack, address, TAPVM_I32, address);
    default: {
        struct wasm_limits source = read_memory(stack);
        pop_three(stack, address, wasm_address_type(source), common_address_type(memory, source));
    }
    }
}

/* Tables */

static const struct wasm_table *read_table(struct type_stack *stack)
{
    static const struct wasm_table stand_in = {.exact = TAPVM_FUNCREF};
    uint32_t index;
    return read_index(&stack->reader, stack->module->table_count, "table", &index)
               ? &stack->module->tables[index]
               : &stand_in;
}

wasm_type read_element_index(struct type_stack *stack)
{
    uint32_t index;
    return read_index(&stack->reader, stack->module->element_count, "elem segment", &index)
               ? stack->module->elements[index].exact
               : TAPVM_FUNCREF;
}

static void expect_elements(struct type_stack *stack, wasm_type found, wasm_type expected)
{
    if (!wasm_matches(stack->module, found, expected))
        stack_fail(stack, "type mismatch: expected elements of %s, found %s",
                   wasm_type_text(expected).text, wasm_type_text(found).text);
}

void check_call_table(struct type_stack *stack)
{
    const struct wasm_table *table = read_table(stack);
    expect_elements(stack, table->exact, TAPVM_FUNCREF);
    stack_pop(stack, wasm_address_type(table->limits));
}

void check_table_instruction(struct type_stack *stack, enum opcode opcode)
{
    bool has_segment = opcode == OP_TABLE_INIT || opcode == OP_ELEM_DROP;
    wasm_type segment = has_segment ? read_element_index(stack) : TAPVM_FUNCREF;
    if (opcode == OP_ELEM_DROP)
        return;
    const struct wasm_table *table = read_table(stack);
    tapvm_type address = wasm_address_type(table->limits);
    switch (opcode) {
    case OP_TABLE_GET:
        stack_pop(stack, address);
        return stack_push(stack, table->exact);
    case OP_TABLE_SET:
        stack_pop(stack, table->exact);
        return stack_pop(stack, address);
    case OP_TABLE_SIZE:
        return stack_push(stack, address);
    case OP_TABLE_GROW:
        stack_pop(stack, address);
        stack_pop(stack, table->exact);
        return stack_push(stack, address);
    case OP_TABLE_FILL:
        return pop_three(stack, address, table->exact, address);
    case OP_TABLE_INIT:
        expect_elements(stack, segment, table->exact);
        return pop_three(stack, address, TAPVM_I32, TAPVM_I32);
    default: {
        const struct wasm_table *source = read_table(stack);
        expect_elements(stack, source->exact, table->exact);
        pop_three(stack, address, wasm_address_type(source->limits),
                  common_address_type(table->limits, source->limits));
    }
    }
}
