/*
 * Memory, table and segment instructions.
 * https://webassembly.github.io/spec/core/exec/instructions.html#table-instructions
 */
#include "vm/runtime/bulk.h"

#include <sys/param.h>

#include "probes/base/array.h"
#include "vm/heap/heap.h"
#include "vm/runtime/atomics.h"
#include "vm/runtime/guest_view.h"
#include "vm/runtime/trap.h"

#define MOST_GROWTH_CALLERS 31

static bool fits(uint64_t start, uint64_t count, uint64_t size)
{
    return start <= size && count <= size - start;
}

bool memory_copy(struct memory *target, const struct memory *source, uint64_t to, uint64_t from,
                 uint64_t size)
{
    if (!fits(to, size, memory_bytes(target)) || !fits(from, size, memory_bytes(source)))
        return false;
    memmove(target->base + to, source->base + from, size);
    return true;
}

bool memory_fill(struct memory *memory, uint64_t to, uint8_t value, uint64_t size)
{
    if (!fits(to, size, memory_bytes(memory)))
        return false;
    memset(memory->base + to, value, size);
    return true;
}

bool memory_init_from(tapvm_instance *instance, uint32_t memory, uint32_t segment, uint64_t to,
                      uint64_t from, uint64_t size)
{
    struct wasm_bytes bytes = instance->module->wasm->datas[segment].bytes;
    if (!fits(from, size, instance->is_data_dropped[segment] ? 0 : bytes.size) ||
        !fits(to, size, memory_bytes(instance->memories[memory])))
        return false;
    memcpy(instance->memories[memory]->base + to, bytes.data + from, size);
    return true;
}

/* The -1 of that address type, as a slot holds it. */
static uint64_t refusal(struct wasm_limits limits)
{
    return limits.is_64_bit ? UINT64_MAX : UINT32_MAX;
}

/* The function that grows a memory is nearly always an allocator, so its callers matter. */
static void report_growth(tapvm_store *store, tapvm_memory_growth growth)
{
    tapvm_caller frames[1 + MOST_GROWTH_CALLERS]; /* the function itself comes first */
    bool is_cut;
    size_t count = event_stack(store, frames, COUNT_OF(frames), &is_cut);
    growth.callers = frames + 1;
    growth.caller_count = count ? count - 1 : 0;
    tapvm_fire_memory_grow(&growth, sizeof growth);
}

static uint64_t grow_and_report(tapvm_instance *instance, uint32_t function,
                                const struct wasm_instruction *instruction, uint64_t pages)
{
    struct memory *memory = instance->memories[instruction->index];
    uint64_t limit = store_memory_limit(instance->store);
    bool has_room =
        pages <= (limit - MIN(instance_memory_bytes(instance), limit)) / WASM_PAGE_BYTES;
    uint64_t old_bytes =
        has_room && heap_leaves_room(instance->store,
                                     instance_memory_bytes(instance) + pages * WASM_PAGE_BYTES)
            ? memory_grow(memory, pages)
            : MEMORY_GROW_FAILED;
    tapvm_memory_growth growth = {.function = instance->module->functions[function].observed,
                                  .offset = instruction->offset,
                                  .granted = old_bytes != MEMORY_GROW_FAILED};
    growth.old_bytes = growth.granted ? old_bytes : memory_bytes(memory);
    growth.new_bytes = pages <= (UINT64_MAX - growth.old_bytes) / WASM_PAGE_BYTES
                           ? growth.old_bytes + pages * WASM_PAGE_BYTES
                           : UINT64_MAX;
    if (TAPVM_PROBES && tapvm_is_heard(instance->store->engine->instrumenter, TAPVM_EVENTS_GROWTH))
        report_growth(instance->store, growth);
    return growth.granted ? old_bytes / WASM_PAGE_BYTES : refusal(memory->declared);
}

/* False when it is out of bounds. */
static bool write_range(tapvm_instance *instance, const struct wasm_instruction *instruction,
                        const union slot *operands)
{
    uint64_t to = operands[0].bits, source = operands[1].bits, size = operands[2].bits;
    uint32_t first = instruction->index, second = instruction->second_index;
    if (instruction->opcode == OP_MEMORY_INIT)
        return memory_init_from(instance, second, first, to, source, size);
    if (instruction->opcode == OP_MEMORY_FILL)
        return memory_fill(instance->memories[first], to, (uint8_t)source, size);
    return memory_copy(instance->memories[first], instance->memories[second], to, source, size);
}

bool table_init(tapvm_instance *instance, uint32_t table_index, uint32_t segment, uint64_t to,
                uint64_t from, uint64_t count)
{
    const struct wasm_element *element = &instance->module->wasm->elements[segment];
    struct table *table = instance->tables[table_index];
    if (!fits(from, count, instance->is_element_dropped[segment] ? 0 : element->item_count) ||
        !fits(to, count, table->size))
        return false;
    for (uint32_t i = 0; i < count; i++)
        table->items[to + i] = instance_element(instance, segment, from + i);
    return true;
}

static bool table_fill(struct table *table, uint64_t to, void *value, uint64_t count)
{
    if (!fits(to, count, table->size))
        return false;
    for (uint32_t i = 0; i < count; i++)
        table->items[to + i] = value;
    return true;
}

static bool table_copy(struct table *target, const struct table *source, uint64_t to, uint64_t from,
                       uint64_t count)
{
    if (!fits(to, count, target->size) || !fits(from, count, source->size))
        return false;
    memmove((void *)(target->items + to), (void *)(source->items + from), count * sizeof(void *));
    return true;
}

bool table_grow(tapvm_store *store, struct table *table, void *value, uint64_t count)
{
    uint32_t old_size = table->size;
    struct wasm_limits limits = table->declared.limits;
    if (!fits(store->table_elements, count, STORE_MAX_TABLE_ELEMENTS) ||
        (limits.has_max && !fits(old_size, count, limits.max)) ||
        !ARRAY_RESERVE(table, (size_t)old_size + count))
        return false;
    table->size += count;
    store->table_elements += count;
    table_fill(table, old_size, value, count);
    return true;
}

/* False when it is out of bounds. */
static bool run_table_instruction(tapvm_instance *instance,
                                  const struct wasm_instruction *instruction, union slot *operands)
{
    if (instruction->opcode == OP_TABLE_INIT)
        return table_init(instance, instruction->second_index, instruction->index, operands[0].bits,
                          operands[1].bits, operands[2].bits);
    struct table *table = instance->tables[instruction->index];
    switch (instruction->opcode) {
    case OP_TABLE_GET:
        if (operands[0].bits >= table->size)
            return false;
        operands[0].ref = table->items[operands[0].bits];
        return true;
    case OP_TABLE_SET:
        return table_fill(table, operands[0].bits, operands[1].ref, 1);
    case OP_TABLE_FILL:
        return table_fill(table, operands[0].bits, operands[1].ref, operands[2].bits);
    case OP_TABLE_COPY:
        return table_copy(table, instance->tables[instruction->second_index], operands[0].bits,
                          operands[1].bits, operands[2].bits);
    case OP_TABLE_GROW: {
        uint32_t old_size = table->size;
        bool has_grown = table_grow(instance->store, table, operands[0].ref, operands[1].bits);
        operands[0].bits = has_grown ? old_size : refusal(table->declared.limits);
        return true;
    }
    default:
        operands[0].bits = table->size;
        return true;
    }
}

void run_rare_instruction(tapvm_instance *instance, uint32_t function, uint32_t offset,
                          union slot *operands)
{
    struct wasm_instruction instruction;
    wasm_decode(instance->module->wasm, offset, &instruction);
    switch (instruction.opcode) {
    case OP_MEMORY_SIZE:
        operands[0].bits = memory_bytes(instance->memories[instruction.index]) / WASM_PAGE_BYTES;
        break;
    case OP_MEMORY_GROW:
        operands[0].bits = grow_and_report(instance, function, &instruction, operands[0].bits);
        break;
    case OP_MEMORY_INIT:
    case OP_MEMORY_COPY:
    case OP_MEMORY_FILL:
        if (!write_range(instance, &instruction, operands))
            trap_raise(instance->store, TRAP_MEMORY_BOUNDS);
        break;
    case OP_MEMORY_ATOMIC_NOTIFY ... OP_MEMORY_ATOMIC_WAIT64: {
        struct atomic_access access = atomic_access_of(&instruction);
        operands[0].bits =
            atomic_run(instance, &access, operands[0].bits, operands[1].bits, operands[2].bits);
        break;
    }
    case OP_DATA_DROP:
        instance->is_data_dropped[instruction.index] = true;
        break;
    case OP_ELEM_DROP:
        instance->is_element_dropped[instruction.index] = true;
        break;
    default:
        if (!run_table_instruction(instance, &instruction, operands))
            trap_raise(instance->store, TRAP_TABLE_BOUNDS);
    }
}

tapvm_type rare_result_type(const struct wasm_module *wasm,
                            const struct wasm_instruction *instruction)
{
    if (instruction->opcode == OP_MEMORY_SIZE || instruction->opcode == OP_MEMORY_GROW)
        return wasm_address_type(wasm->memories[instruction->index]);
    if (instruction->opcode == OP_TABLE_SIZE || instruction->opcode == OP_TABLE_GROW)
        return wasm_address_type(wasm->tables[instruction->index].limits);
    if (instruction->opcode == OP_TABLE_GET)
        return wasm->tables[instruction->index].type;
    return TAPVM_I32;
}
