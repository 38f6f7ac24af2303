/* Decodes and validates a module's sections. */
#ifndef VM_DECODE_DECODE_H
#define VM_DECODE_DECODE_H

#include "vm/module/wasm_module.h"

/* Fills a zeroed module from its `bytes`. After a failure it is still fit for wasm_module_free. */
tapvm_error *decode_module(struct wasm_module *module);

#endif
