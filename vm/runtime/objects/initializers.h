/* Evaluates constant expressions, for an instance that is in its store and whose heap they use. */
#ifndef VM_RUNTIME_OBJECTS_INITIALIZERS_H
#define VM_RUNTIME_OBJECTS_INITIALIZERS_H

#include "vm/state/instance.h"

tapvm_error *evaluate_constant(tapvm_instance *instance, const struct wasm_constant *constant,
                               union slot *value);

/* Gives its own globals and tables their first values, and then makes its segments' items. */
tapvm_error *run_initializers(tapvm_instance *instance);

#endif
