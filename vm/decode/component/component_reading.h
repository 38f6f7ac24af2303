/* Makes a component from bytes or from a file, and frees it. */
#ifndef VM_DECODE_COMPONENT_COMPONENT_READING_H
#define VM_DECODE_COMPONENT_COMPONENT_READING_H

#include "vm/module/section.h"
#include "vm/module/wasm_component.h"

/*
 * Validates it and its core modules, and keeps no pointer into `bytes`. `name` serves for a core
 * module that does not name itself. Asynchronous features are TAPVM_ERROR_UNSUPPORTED.
 */
tapvm_error *wasm_component_parse(const char *name, const void *bytes, size_t size,
                                  struct wasm_component **component);
/* Each large core module is read straight into its own memory, and ends before such a trailer. */
tapvm_error *wasm_component_load(const char *path, const char *trailer_name,
                                 struct wasm_component **component);
void wasm_component_free(struct wasm_component *component);

#endif
