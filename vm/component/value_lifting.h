/* Reads values out of a guest, and checks them. */
#ifndef VM_COMPONENT_VALUE_LIFTING_H
#define VM_COMPONENT_VALUE_LIFTING_H

#include "vm/component/instance_state.h"

/* Who gets the values, which decides what is copied. */
enum lift_purpose {
    LIFT_FOR_GUEST,     /* nothing: they go from memory to memory */
    LIFT_FOR_HOST_CALL, /* strings */
    LIFT_TO_KEEP,       /* everything, since the guest frees it next */
    LIFT_TO_SHOW,       /* strings. Handles stay as they are, and come as their numbers */
};

struct lifter {
    struct call_side side;
    enum lift_purpose purpose;
    struct scratch *scratch;
    struct lifted_handle *handles; /* private */
};

/*
 * Lifts a result, or all the parameters of a function type. They are in `flat`, unless they need
 * more than `most_flat` core values; then that holds their address.
 */
tapvm_error *lift_values(struct lifter *lifter, const struct component_type *type,
                         const tapvm_value *flat, uint32_t most_flat, struct wit_value *value);

/* Once the callee has returned. */
void lifter_end_loans(const struct lifter *lifter);

#endif
