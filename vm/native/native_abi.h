/*
 * The contract between compiled code and the runtime.
 *
 * A compiled function's first argument is its tapvm_callable, and it finds its instance at a fixed
 * distance from that. Parameters come in registers, as in the CPU's C ABI, as far as there are any:
 * INTEGER_REGISTERS for integers and references, and VECTOR_REGISTERS for the others. The rest come
 * in store->transfer, each at its own index. The first result is returned in a register, and the
 * rest in store->transfer. Nothing is passed on the stack, so one stub serves every signature, and
 * a function can always tail-call one.
 *
 * A tail call is a jump to the callee's entry point. Code that has a frame of the interpreter's
 * first calls HELPER_END_CALL. If the callee is interpreted and takes the place of the outermost
 * compiled frame, the stub returns to the interpreter that called, so the tiers never nest deeper.
 *
 * vm/runtime/exception.h has the protocol for exceptions.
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

/* What the poll after a call answers when this clause has caught. It is odd, unlike any frame. */
static inline uintptr_t poll_answer_for(uint32_t clause)
{
    return (uintptr_t)clause << 1 | 1;
}

static inline bool poll_answer_is_clause(const struct frame *answer)
{
    return (uintptr_t)answer & 1;
}

enum helper {
#define HELPER(id, ...) HELPER_##id,
#define STUB HELPER
#include "vm/native/helpers.def"
    HELPER_COUNT
};

extern const void *const native_helpers[HELPER_COUNT];

#endif
