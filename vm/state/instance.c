/* Reads and updates an instance's own state. */
#include "vm/state/instance.h"

union slot instance_evaluate(const tapvm_instance *instance, const struct wasm_constant *constant)
{
    union slot value = {.v128 = {0}};
    if (constant->opcode == OP_GLOBAL_GET)
        value = *instance_global(instance, (uint32_t)constant->bits[0]);
    else if (constant->opcode == OP_REF_FUNC)
        value.ref = instance->callables[constant->bits[0]].target;
    else if (constant->opcode != OP_REF_NULL)
        memcpy(value.v128, constant->bits, sizeof(value.v128));
    return value;
}

void *instance_element(const tapvm_instance *instance, uint32_t segment, uint32_t item)
{
    if (instance->element_values[segment])
        return instance->element_values[segment][item];
    return instance_evaluate(instance, &instance->module->wasm->elements[segment].items[item]).ref;
}

void instance_settle_chain(const tapvm_instance *instance, struct function *function,
                           uint32_t offset)
{
    const struct chains *chains = function_chains(function);
    if (chains)
        chains_settle(chains, offset, instance->counters[TAPVM_COMPILED]);
}

/* A module may import one memory twice. */
static bool is_repeated(const tapvm_instance *instance, uint32_t index)
{
    for (uint32_t i = 0; i < index; i++)
        if (instance->memories[i] == instance->memories[index])
            return true;
    return false;
}

static uint64_t own_memory_bytes(const tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    uint64_t used = 0;
    for (uint32_t i = wasm->imported[WASM_MEMORY]; i < wasm->memory_count; i++)
        used += instance->memories[i] ? memory_bytes(instance->memories[i]) : 0;
    return used;
}

uint64_t instance_memory_bytes(const tapvm_instance *instance)
{
    uint64_t used = 0;
    if (instance->store->holds_component) {
        /* One that is being made is not in the list yet. */
        for (const tapvm_instance *other = instance->store->instances; other; other = other->next)
            used += other == instance ? 0 : own_memory_bytes(other);
        return used + own_memory_bytes(instance);
    }
    for (uint32_t i = 0; i < instance->module->wasm->memory_count; i++)
        if (instance->memories[i] && !is_repeated(instance, i))
            used += memory_bytes(instance->memories[i]);
    return used;
}

bool instance_reports_memory(const tapvm_instance *instance, uint32_t index)
{
    struct memory *memory = instance->memories[index];
    if (is_repeated(instance, index))
        return false;
    const tapvm_instance *reporter = NULL;
    return atomic_compare_exchange_strong(&memory->reporter, &reporter, instance) ||
           reporter == instance;
}
