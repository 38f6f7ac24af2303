/*
 * The contract between compiled code and the runtime.
 *
 * A compiled function's first argument is its tapvm_callable, and it finds its instance at a fixed
 * distance from that. Parameters come in registers, as in the CPU's C ABI, as far as there are any:
 * INTEGER_REGISTERS for integers and references, and VECTOR_REGISTERS for the others. The rest come
 * in store->transfer, each at its own index. The first result is returned in a register, and the
 * rest in store->transfer. Nothing is passed on the stack, so one stub serves every signature, and
 * a function can always tail-call one.
 */
#ifndef VM_NATIVE_NATIVE_ABI_H
#define VM_NATIVE_NATIVE_ABI_H

#include "vm/arch/cpu.h"
#include "vm/state/frame.h"

/* Hands out registers to a signature's parameters, in order. */
struct register_use {
    uint32_t integers, vectors;
};

static inline bool type_is_in_vector(tapvm_type type)
{
    return type == TAPVM_F32 || type == TAPVM_F64 || type == TAPVM_V128;
}

/* False when the parameter goes through store->transfer. */
static inline bool take_register(struct register_use *use, tapvm_type type)
{
    if (type_is_in_vector(type))
        return use->vectors++ < VECTOR_REGISTERS;
    return use->integers++ < INTEGER_REGISTERS;
}

enum helper {
#define HELPER(id, ...) HELPER_##id,
#define STUB HELPER
#include "vm/native/helpers.def"
    HELPER_COUNT
};

extern const void *const native_helpers[HELPER_COUNT];

#endif
