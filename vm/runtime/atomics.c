/* Checks an atomic access, and performs it. All are sequentially consistent. */
#include "vm/runtime/atomics.h"

#include "vm/runtime/trap.h"
#include "vm/runtime/waiting.h"

#define DEFINE_PERFORM(type)                                                                       \
    static type perform_##type(enum atomic_operation operation, void *place, type first,           \
                               type second)                                                        \
    {                                                                                              \
        _Atomic(type) *at = place;                                                                 \
        switch (operation) {                                                                       \
        case ATOMIC_LOAD:                                                                          \
            return atomic_load(at);                                                                \
        case ATOMIC_ADD:                                                                           \
            return atomic_fetch_add(at, first);                                                    \
        case ATOMIC_SUB:                                                                           \
            return atomic_fetch_sub(at, first);                                                    \
        case ATOMIC_AND:                                                                           \
            return atomic_fetch_and(at, first);                                                    \
        case ATOMIC_OR:                                                                            \
            return atomic_fetch_or(at, first);                                                     \
        case ATOMIC_XOR:                                                                           \
            return atomic_fetch_xor(at, first);                                                    \
        case ATOMIC_COMPARE_EXCHANGE:                                                              \
            atomic_compare_exchange_strong(at, &first, second);                                    \
            return first;                                                                          \
        default: /* a store is an exchange whose result is not used */                             \
            return atomic_exchange(at, first);                                                     \
        }                                                                                          \
    }
DEFINE_PERFORM(uint8_t)
DEFINE_PERFORM(uint16_t)
DEFINE_PERFORM(uint32_t)
DEFINE_PERFORM(uint64_t)

static uint64_t perform(enum atomic_operation operation, void *place, unsigned bytes,
                        uint64_t first, uint64_t second)
{
    switch (bytes) {
    case sizeof(uint8_t):
        return perform_uint8_t(operation, place, (uint8_t)first, (uint8_t)second);
    case sizeof(uint16_t):
        return perform_uint16_t(operation, place, (uint16_t)first, (uint16_t)second);
    case sizeof(uint32_t):
        return perform_uint32_t(operation, place, (uint32_t)first, (uint32_t)second);
    default:
        return perform_uint64_t(operation, place, first, second);
    }
}

uint64_t atomic_run(tapvm_instance *instance, const struct atomic_access *access, uint64_t index,
                    uint64_t first, uint64_t second)
{
    enum opcode opcode = access->opcode;
    if (opcode == OP_ATOMIC_FENCE) {
        /* A locked instruction, since ThreadSanitizer cannot follow a fence. */
        atomic_fetch_add(&instance->store->wakeups, 0);
        return 0;
    }
    struct memory *memory = instance->memories[access->memory];
    unsigned bytes = opcode_effects[opcode].access_bytes;
    uint64_t address = MIN(index, MEMORY64_MAX_BYTES) + access->offset;
    if (address + bytes > memory_bytes(memory))
        trap_raise(instance->store, TRAP_MEMORY_BOUNDS);
    if (address & (bytes - 1))
        trap_raise(instance->store, TRAP_UNALIGNED_ATOMIC);
    if (opcode == OP_MEMORY_ATOMIC_NOTIFY)
        return memory_notify(memory, address, (uint32_t)first);
    if (!opcode_is_wait(opcode))
        return perform(atomic_operation_of(opcode), memory->base + address, bytes, first, second);
    if (!memory->declared.is_shared)
        trap_raise(instance->store, TRAP_UNSHARED_WAIT);
    return memory_wait(instance->store, memory,
                       &(tapvm_address_wait){.address = address,
                                             .expected = first,
                                             .timeout_ns = (int64_t)second,
                                             .memory = access->memory,
                                             .bytes = bytes});
}
