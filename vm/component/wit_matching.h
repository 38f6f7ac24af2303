/* Compares the types that a host declares in WIT with those of a component. */
#ifndef VM_COMPONENT_WIT_MATCHING_H
#define VM_COMPONENT_WIT_MATCHING_H

#include "vm/component/host_interface.h"
#include "vm/module/wasm_component.h"

/* Where a name is sought: see struct host_interface. */
struct wit_scope {
    const struct host_interface *const *all;
    const struct host_interface *interface;       /* may be NULL */
    const struct host_resource *const *resources; /* what each of the component's stands for */
};

/* NULL if the name is not a resource's, nor an alias of one. */
const struct host_resource *wit_find_resource(struct wit_scope scope, const char *name);

/* `name` tells a method or a constructor from a plain function. */
bool wit_matches_function(struct wit_scope scope, const char *name, const char *signature,
                          const struct component_type *function);

#endif
