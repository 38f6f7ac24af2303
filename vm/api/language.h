/* WebAssembly as a language of the instrument framework. */
#ifndef VM_API_LANGUAGE_H
#define VM_API_LANGUAGE_H

#include <tapvm/runtime.h>

/* Its `engine` is a tapvm_engine, and its `unit` a tapvm_module. */
extern const tapvm_language wasm_language;

#endif
