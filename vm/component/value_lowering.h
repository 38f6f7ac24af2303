/* Writes values into a guest. */
#ifndef VM_COMPONENT_VALUE_LOWERING_H
#define VM_COMPONENT_VALUE_LOWERING_H

#include "vm/component/instance_state.h"

/*
 * Both take over each `own` in the values, on failure too, and set only the bits of `flat`, which
 * must be zero. Borrowed handles are counted in *borrows. `address` is where the caller wants a
 * result that needs more than one core value.
 */
tapvm_error *lower_arguments(const struct call_side *side, const struct component_type *function,
                             const struct wit_value *arguments, uint32_t *borrows,
                             tapvm_value *flat);
tapvm_error *lower_result(const struct call_side *side, const struct component_type *type,
                          const struct wit_value *result, uint32_t address, tapvm_value *flat);

/* Drops the host's objects that a value owns, since it will reach nobody. */
void discard_value(const struct component_instance *instance, const struct component_type *type,
                   const struct wit_value *value);

#endif
