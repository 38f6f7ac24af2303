/*
 * Memory, table and segment instructions.
 * https://webassembly.github.io/spec/core/exec/instructions.html#table-instructions
 */
#include "vm/runtime/bulk.h"

#include "probes/base/array.h"
#include "vm/runtime/atomics.h"
#include "vm/runtime/guest_view.h"
#include "vm/runtime/trap.h"

#define MOST_GROWTH_CALLERS 31
#define GROW_FAILED UINT32_MAX

static bool fits(uint64_t start, uint64_t count, uint64_t size)
{
    return start + count <= size;
}

bool memory_copy(tapvm_instance *instance, uint32_t to, uint32_t from, uint32_t size)
{
    if (!fits(to > from ? to : from, size, memory_bytes(instance->memory)))
        return false;
    memmove(instance->memory_base + to, instance->memory_base + from, size);
    return true;
}

bool memory_fill(tapvm_instance *instance, uint32_t to, uint32_t value, uint32_t size)
{
    if (!fits(to, size, memory_bytes(instance->memory)))
        return false;
    memset(instance->memory_base + to, (uint8_t)value, size);
    return true;
}

bool memory_init_from(tapvm_instance *instance, uint32_t segment, uint32_t to, uint32_t from,
                      uint32_t size)
{
    struct wasm_bytes bytes = instance->module->wasm->datas[segment].bytes;
    if (!fits(from, size, instance->is_data_dropped[segment] ? 0 : bytes.size) ||
        !fits(to, size, memory_bytes(instance->memory)))
        return false;
    memcpy(instance->memory_base + to, bytes.data + from, size);
    return true;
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

static uint32_t grow_and_report(tapvm_instance *instance, uint32_t function, uint32_t offset,
                                uint32_t pages)
{
    uint64_t old_bytes = memory_grow(instance->memory, pages);
    tapvm_memory_growth growth = {.function = instance->module->functions[function].observed,
                                  .offset = offset,
                                  .granted = old_bytes != MEMORY_GROW_FAILED};
    growth.old_bytes = growth.granted ? old_bytes : memory_bytes(instance->memory);
    growth.new_bytes = growth.old_bytes + (uint64_t)pages * WASM_PAGE_BYTES;
    if (TAPVM_PROBES && tapvm_is_heard(instance->store->engine->instrumenter, TAPVM_EVENTS_GROWTH))
        report_growth(instance->store, growth);
    return growth.granted ? (uint32_t)(growth.old_bytes / WASM_PAGE_BYTES) : GROW_FAILED;
}

bool table_init(tapvm_instance *instance, uint32_t table_index, uint32_t segment, uint32_t to,
                uint32_t from, uint32_t count)
{
    const struct wasm_element *element = &instance->module->wasm->elements[segment];
    struct table *table = instance->tables[table_index];
    if (!fits(from, count, instance->is_element_dropped[segment] ? 0 : element->item_count) ||
        !fits(to, count, table->size))
        return false;
    for (uint32_t i = 0; i < count; i++)
        table->items[to + i] = instance_evaluate(instance, &element->items[from + i]).ref;
    return true;
}

static bool table_fill(struct table *table, uint32_t to, void *value, uint32_t count)
{
    if (!fits(to, count, table->size))
        return false;
    for (uint32_t i = 0; i < count; i++)
        table->items[to + i] = value;
    return true;
}

static bool table_copy(struct table *target, const struct table *source, uint32_t to, uint32_t from,
                       uint32_t count)
{
    if (!fits(to, count, target->size) || !fits(from, count, source->size))
        return false;
    memmove((void *)(target->items + to), (void *)(source->items + from), count * sizeof(void *));
    return true;
}

static uint32_t table_grow(tapvm_store *store, struct table *table, void *value, uint32_t count)
{
    uint32_t old_size = table->size;
    struct wasm_limits limits = table->declared.limits;
    if (!fits(store->table_elements, count, STORE_MAX_TABLE_ELEMENTS) ||
        (limits.has_max && !fits(old_size, count, limits.max)) ||
        !ARRAY_RESERVE(table, (size_t)old_size + count))
        return GROW_FAILED;
    table->size += count;
    store->table_elements += count;
    table_fill(table, old_size, value, count);
    return old_size;
}

/* False when it is out of bounds. */
static bool run_table_instruction(tapvm_instance *instance,
                                  const struct wasm_instruction *instruction, union slot *operands)
{
    if (instruction->opcode == OP_TABLE_INIT)
        return table_init(instance, instruction->second_index, instruction->index, operands[0].i32,
                          operands[1].i32, operands[2].i32);
    struct table *table = instance->tables[instruction->index];
    switch (instruction->opcode) {
    case OP_TABLE_GET:
        if (operands[0].i32 >= table->size)
            return false;
        operands[0].ref = table->items[operands[0].i32];
        return true;
    case OP_TABLE_SET:
        return table_fill(table, operands[0].i32, operands[1].ref, 1);
    case OP_TABLE_FILL:
        return table_fill(table, operands[0].i32, operands[1].ref, operands[2].i32);
    case OP_TABLE_COPY:
        return table_copy(table, instance->tables[instruction->second_index], operands[0].i32,
                          operands[1].i32, operands[2].i32);
    case OP_TABLE_GROW:
        operands[0].bits = table_grow(instance->store, table, operands[0].ref, operands[1].i32);
        return true;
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
    case OP_REF_FUNC:
        operands[0].ref = instance->callables[instruction.index].target;
        break;
    case OP_MEMORY_SIZE:
        operands[0].bits = memory_bytes(instance->memory) / WASM_PAGE_BYTES;
        break;
    case OP_MEMORY_GROW:
        operands[0].bits = grow_and_report(instance, function, offset, operands[0].i32);
        break;
    case OP_MEMORY_INIT:
        if (!memory_init_from(instance, instruction.index, operands[0].i32, operands[1].i32,
                              operands[2].i32))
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
    if (instruction->opcode == OP_TABLE_GET)
        return wasm->tables[instruction->index].type;
    return instruction->opcode == OP_REF_FUNC ? TAPVM_FUNCREF : TAPVM_I32;
}
