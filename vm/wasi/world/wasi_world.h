/* All the interfaces that tapvm gives a component. */
#ifndef VM_WASI_WORLD_WASI_WORLD_H
#define VM_WASI_WORLD_WASI_WORLD_H

#include "vm/component/component.h"

/* component_link, with those. */
tapvm_error *wasi_link(tapvm_component *component);

/* wasi:cli/run */
tapvm_error *wasi_find_command(const tapvm_component *component,
                               const struct component_function **run);

#endif
