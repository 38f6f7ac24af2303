/* Compiles a component ahead of time. */
#ifndef VM_PRECOMPILED_SAVE_H
#define VM_PRECOMPILED_SAVE_H

#include "vm/module/wasm_module.h"

#include <tapvm/tapvm.h>

/*
 * Like tapvm_module_compile, for the valid component in `file`. Each of its core modules, which are
 * given in the file's order and end with NULL, gets a section of its own. A profile narrows only
 * the main one.
 */
tapvm_error *precompiled_save_component(struct wasm_bytes file, tapvm_module *const *modules,
                                        const tapvm_module *main_module, const char *path,
                                        const tapvm_compile_options *options);

#endif
