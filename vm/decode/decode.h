/* Decodes and validates a module's sections. */
#ifndef VM_DECODE_DECODE_H
#define VM_DECODE_DECODE_H

#include "vm/module/reader.h"

/* Fills a zeroed module from its `bytes`. After a failure it is still fit for wasm_module_free. */
tapvm_error *decode_module(struct wasm_module *module);

struct wasm_limits read_limits(struct reader *reader, enum wasm_extern_kind kind);

#endif
