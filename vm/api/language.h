/* WebAssembly as a language of the instrument framework. */
#ifndef VM_API_LANGUAGE_H
#define VM_API_LANGUAGE_H

#include "probes/core/runtime_hooks.h"

/* Their `engine` is a tapvm_engine, and their `unit` a tapvm_module. */
extern const tapvm_language wasm_language;
extern const struct runtime_hooks wasm_hooks;

#endif
