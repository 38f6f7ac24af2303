/* Chooses the functions that are worth storing code for, from a saved histogram by function. */
#ifndef VM_PRECOMPILED_HOT_FUNCTIONS_H
#define VM_PRECOMPILED_HOT_FUNCTIONS_H

#include "vm/state/module.h"

/*
 * Writes them to `hot`, which has room for every function with a body, and sets *count. Fails if
 * the file is no such histogram, or has a row that this module cannot have run. In a component,
 * the rows of its other modules are passed over.
 */
tapvm_error *hot_functions_choose(tapvm_module *module, const char *profile_path,
                                  bool is_in_component, struct function **hot, size_t *count);

#endif
