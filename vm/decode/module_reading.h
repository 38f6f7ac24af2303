/* Makes a module from bytes or from a file, and frees it. */
#ifndef VM_DECODE_MODULE_READING_H
#define VM_DECODE_MODULE_READING_H

#include "vm/module/trailer.h"

/* `name` serves when the name section gives none. The first copies the bytes. */
tapvm_error *wasm_module_parse(const char *name, const void *bytes, size_t size,
                               struct wasm_module **module);
tapvm_error *wasm_module_load(const char *path, struct wasm_module **module);
/* Takes over at most WASM_MAX_MODULE_BYTES from malloc, on failure too. */
tapvm_error *wasm_module_take(const char *name, uint8_t *bytes, size_t size,
                              struct wasm_module **module);
void wasm_module_free(struct wasm_module *module);

/* The bytes of a module or of a component, from malloc. A pipe can be read only once. */
tapvm_error *wasm_file_read(const char *path, uint8_t **bytes, size_t *size);
/* Like wasm_module_take, for those bytes. Its links to symbols are relative to the file. */
tapvm_error *wasm_module_take_file(const char *path, uint8_t *bytes, size_t size,
                                   struct wasm_module **module);

/* Like wasm_module_load, but the module ends before the trailer that it finds. */
tapvm_error *wasm_module_load_without(const char *path, const char *name,
                                      struct wasm_module **module, struct wasm_trailer *trailer);

#endif
