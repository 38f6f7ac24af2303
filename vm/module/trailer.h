/*
 * A large custom section that is read in pieces. When it ends a module in a regular file it stays
 * there, and costs no memory. Any thread may read it.
 */
#ifndef VM_MODULE_TRAILER_H
#define VM_MODULE_TRAILER_H

#include "vm/module/wasm_module.h"

struct wasm_trailer {
    bool exists;
    uint32_t module_bytes; /* all that precedes the section */
    uint32_t size;         /* of its contents */
    const uint8_t *data;   /* those, within the module's bytes; or NULL, and they are in `file` */
    int file;
    uint32_t file_offset;
};

/* Finds it if it ends the file, and then takes `file` over. */
struct wasm_trailer trailer_in_file(int file, const char *name);
/* The same for a module that is only a part of the file. */
struct wasm_trailer trailer_in_part(int file, uint32_t offset, uint32_t size, const char *name);
/* Finds the last section of that name. */
struct wasm_trailer trailer_in_memory(const struct wasm_module *module, const char *name);
void trailer_close(struct wasm_trailer *trailer);

/* False when the range is not within the contents, or the file no longer has it. */
bool trailer_read(const struct wasm_trailer *trailer, uint32_t offset, uint32_t size, void *to);

#endif
