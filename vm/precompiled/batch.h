/* Compiles a module's functions, or the hot ones, on threads of its own, apart from the engine. */
#ifndef VM_PRECOMPILED_BATCH_H
#define VM_PRECOMPILED_BATCH_H

#include "vm/state/module.h"

/*
 * Fills the zeroed `records`, one for each slot; the caller frees their bytes, after a failure too.
 * A function that cannot be compiled gets none, and the engine's on_warning hears of it.
 */
tapvm_error *batch_compile(tapvm_module *module, const tapvm_compile_options *options,
                           bool is_in_component, uint32_t cpu_level, struct wasm_bytes *records);

#endif
