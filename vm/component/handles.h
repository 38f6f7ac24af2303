/* Each component instance's table of handles. Whatever a guest gets wrong here is a trap. */
#ifndef VM_COMPONENT_HANDLES_H
#define VM_COMPONENT_HANDLES_H

#include "vm/component/instance_state.h"

/* In all the tables of one instantiation together. */
#define MAX_HANDLES (1U << 20)
#define MAX_HOST_OBJECTS (1U << 16)

/* With `borrows` the handle is borrowed, and counts there until it is removed. */
tapvm_error *handle_add(const struct call_side *side, uint32_t resource, uint64_t representation,
                        uint32_t *borrows, uint32_t *number);

/* The pointer lasts until the next handle_add. */
tapvm_error *handle_find(const struct call_side *side, uint32_t resource, uint32_t number,
                         struct handle **handle);

/* It refuses a handle that is lent, and a borrowed one if it `must_own`. */
tapvm_error *handle_remove(const struct call_side *side, uint32_t resource, uint32_t number,
                           bool must_own, struct handle *removed);

/* Does nothing for a guest's resource. */
void drop_host_object(const struct component_instance *instance, uint32_t resource,
                      uint64_t representation);

/* Drops the host's objects that the tables own. */
void handle_tables_free(struct component_instance *instance);

#endif
