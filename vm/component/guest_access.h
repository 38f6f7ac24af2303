/* Reaches into one side of a call: its memory, and its core functions. */
#ifndef VM_COMPONENT_GUEST_ACCESS_H
#define VM_COMPONENT_GUEST_ACCESS_H

#include "vm/component/instance_state.h"

#define MAX_SEQUENCE_BYTES ((1U << 28) - 1) /* of a list or a string */

/* Where a value is: in memory, or else spread over core values. */
struct place {
    bool is_flat;
    union {
        uint8_t *bytes;
        tapvm_value *flat;
    };
};

static inline struct place place_after(struct place place, size_t bytes, size_t flat_count)
{
    return place.is_flat ? (struct place){.is_flat = true, .flat = place.flat + flat_count}
                         : (struct place){.bytes = place.bytes + bytes};
}

/*
 * A core value is taken as its bits, which is all that joining the cases of a variant needs. It
 * has at least 32 of them, whatever `size` says.
 */
static inline uint64_t place_read(struct place place, size_t size)
{
    if (place.is_flat)
        return size == sizeof(uint64_t) ? (uint64_t)place.flat->i64 : (uint32_t)place.flat->i32;
    uint64_t bits = 0;
    memcpy(&bits, place.bytes, size);
    return bits;
}

static inline void place_write(struct place place, size_t size, uint64_t bits)
{
    if (place.is_flat)
        place.flat->i64 = (int64_t)(size == sizeof(uint64_t) ? bits : (uint32_t)bits);
    else
        memcpy(place.bytes, &bits, size);
}

/* Checks the alignment and the bounds. `what` names the range in a trap's message. */
tapvm_error *guest_range(const struct call_side *side, const char *what, uint32_t address,
                         uint64_t size, uint32_t alignment, uint8_t **bytes);

/* Likewise for the contents of a list or a string, which count against the call's budget. */
tapvm_error *guest_sequence(const struct call_side *side, const char *what, uint32_t address,
                            uint64_t size, uint32_t alignment, struct scratch *scratch,
                            uint8_t **bytes);
tapvm_error *too_much_to_lift(void) __attribute__((returns_nonnull));

/* A piece of the guest's memory that `realloc` gave. Zero it before the first call. */
struct guest_block {
    uint32_t address, size;
    uint8_t *bytes;
};

tapvm_error *guest_reallocate(const struct call_side *side, struct guest_block *block,
                              uint32_t alignment, uint32_t size);

/* Calls the core function of a step. An exception that it lets out becomes a trap. */
tapvm_error *guest_call(const struct call_side *side, uint32_t step, const tapvm_value *arguments,
                        tapvm_value *results);
/* Likewise, and the function may not leave its instance. */
tapvm_error *guest_call_confined(const struct call_side *side, uint32_t step,
                                 const tapvm_value *arguments, tapvm_value *results);

#endif
