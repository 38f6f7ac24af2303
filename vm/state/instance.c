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

void instance_settle_chain(const tapvm_instance *instance, struct function *function,
                           uint32_t offset)
{
    const struct chains *chains = function_chains(function);
    if (chains)
        chains_settle(chains, offset, instance->counters[TAPVM_COMPILED]);
}

bool instance_reports_memory(const tapvm_instance *instance, uint32_t index)
{
    struct memory *memory = instance->memories[index];
    for (uint32_t i = 0; i < index; i++)
        if (instance->memories[i] == memory)
            return false;
    const tapvm_instance *reporter = NULL;
    return atomic_compare_exchange_strong(&memory->reporter, &reporter, instance) ||
           reporter == instance;
}
