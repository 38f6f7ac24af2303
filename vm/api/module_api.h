/* For the tapvm program, which gives a module its symbols before an engine gets to see it. */
#ifndef VM_API_MODULE_API_H
#define VM_API_MODULE_API_H

#include "vm/module/trailer.h"

#include <tapvm/tapvm.h>

/* Checks what a host gave, which may be NULL. */
tapvm_error *module_options_read(tapvm_module_options *copy, const tapvm_module_options *given);

/* The second half of loading. Takes `wasm` and `trailer` over, on failure too. */
tapvm_error *module_adopt(tapvm_engine *engine, struct wasm_module *wasm,
                          struct wasm_trailer trailer, const tapvm_module_options *options,
                          uint64_t started_ns, tapvm_module **made);
/* The same, but it may set `code_problem`, even on failure, for the caller's precompiled_warn. */
tapvm_error *module_adopt_quietly(tapvm_engine *engine, struct wasm_module *wasm,
                                  struct wasm_trailer trailer, const tapvm_module_options *options,
                                  uint64_t started_ns, tapvm_module **made,
                                  tapvm_error **code_problem);

#endif
