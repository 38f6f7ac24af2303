/*
 * The guest stack. It grows upwards, and each frame is a header followed by 16-byte slots:
 *
 *     | caller | ip | function | instance | depth | parameters | other locals | operands |
 *
 * At a safepoint operand N is in slot local_count + N, and a 32-bit value is zero-extended to 64
 * bits. Every version of a function, in either tier, agrees on that, so a frame can change
 * versions there. Between safepoints an operand may still sit in the local that it came from.
 */
#ifndef VM_STATE_FRAME_H
#define VM_STATE_FRAME_H

#include <string.h>

#include <tapvm/tapvm.h>

union slot {
    uint64_t bits;
    uint32_t i32;
    void *ref;
    uint8_t v128[16];
} __attribute__((aligned(16)));

/* The unit of threaded code: see vm/code/threaded_code.h. */
typedef uint32_t cell;

struct frame {
    struct frame *caller;
    const cell *ip;            /* where it stands; kept only while it calls, polls or traps */
    struct function *function; /* NULL in a boundary, where C code waits for a guest */
    tapvm_instance *instance;
    uint32_t depth; /* 0 until somebody asks: see depth.h */
    union slot slots[];
};

/* A call clears this many slots after the arguments, whether or not they are locals. */
#define SLOTS_CLEARED_BY_CALL 4

static inline void clear_slots(union slot slots[static SLOTS_CLEARED_BY_CALL])
{
    /* Volatile, or compilers turn a loop of these into a call of memset. */
    typedef uint64_t whole_slot __attribute__((vector_size(sizeof(union slot)), may_alias));
#pragma GCC unroll 4
    for (size_t i = 0; i < SLOTS_CLEARED_BY_CALL; i++)
        *(volatile whole_slot *)&slots[i] = (whole_slot){0};
}

static inline size_t frame_bytes_for(size_t slot_count)
{
    return sizeof(struct frame) + (slot_count + SLOTS_CLEARED_BY_CALL) * sizeof(union slot);
}

static inline tapvm_value slot_to_value(const union slot *slot, tapvm_type type)
{
    tapvm_value value = {.type = type};
    if (type == TAPVM_V128)
        memcpy(value.v128, slot->v128, sizeof(value.v128));
    else
        value.i64 = (int64_t)slot->bits;
    return value;
}

static inline void slot_from_value(union slot *slot, const tapvm_value *value, tapvm_type type)
{
    if (type == TAPVM_V128)
        memcpy(slot->v128, value->v128, sizeof(slot->v128));
    else if (type == TAPVM_I32 || type == TAPVM_F32)
        slot->bits = (uint32_t)value->i32;
    else
        slot->bits = (uint64_t)value->i64;
}

#endif
