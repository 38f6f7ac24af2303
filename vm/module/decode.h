/* Decodes and validates a module's sections. */
#ifndef VM_MODULE_DECODE_H
#define VM_MODULE_DECODE_H

#include "vm/module/module.h"

/* Fills a zeroed module from its `bytes`. After a failure it is still fit for wasm_module_free. */
tapvm_error *decode_module(struct wasm_module *module);

#endif
