/*
 * The contract between compiled code and the runtime.
 *
 * A compiled function takes its tapvm_callable in rdi, and finds its instance at a fixed distance
 * from that. The first five integer or reference parameters and the first eight others come in
 * registers, as in the System V ABI; the rest come in store->transfer, each at its own index. The
 * first result is returned in a register, and the rest in store->transfer. Nothing is passed on the
 * stack, so one stub serves every signature, and a function can always tail-call one.
 */
#ifndef VM_NATIVE_NATIVE_ABI_H
#define VM_NATIVE_NATIVE_ABI_H

#include "vm/arch/x86_64/stubs.h"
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

/* What compiled code calls, through instance->helpers. Each takes the instance first. */
enum helper {
    /* Tail-called like the function itself. */
    HELPER_CALL_SLOWLY, /* with its arguments, when the entry check fails */
    HELPER_RESUME,      /* after it has filled the frames that a poll gave it */

    /* These two return NULL to go on, or the outermost of the frames to fill and leave to. */
    HELPER_POLL, /* (); keeps every register but rax and r11 */
    HELPER_FIRE, /* (index of the probed site) */

    HELPER_TRAP,            /* (kind) */
    HELPER_TRAP_AT_ELEMENT, /* (table, element) */
    HELPER_MEMORY_COPY,     /* (to, from, size) */
    HELPER_MEMORY_FILL,     /* (to, value, size) */
    HELPER_RARE,            /* (function, offset), with its operands in store->transfer */
    HELPER_COUNT
};

extern const void *const native_helpers[HELPER_COUNT];

#endif
