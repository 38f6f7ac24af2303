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

/* Anything but a regular file may allow just one reading, and so is neither. */
enum wasm_file_kind {
    WASM_FILE_OTHER,
    WASM_FILE_MODULE, /* or no WebAssembly at all */
    WASM_FILE_COMPONENT,
};
enum wasm_file_kind wasm_file_kind_of(const char *path);

/* These two read a part of a regular file. The second is like wasm_module_load_without. */
tapvm_error *wasm_file_read_part(int file, uint32_t offset, uint32_t size, uint8_t *to);
tapvm_error *wasm_module_load_part(const char *name, int file, uint32_t offset, uint32_t size,
                                   const char *trailer_name, struct wasm_module **module,
                                   struct wasm_trailer *trailer);

#endif
