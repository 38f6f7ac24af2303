/* libdw reads only ELF files, so a module's DWARF sections are wrapped in one. */
#ifndef VM_SYMBOLS_DEBUG_IMAGE_H
#define VM_SYMBOLS_DEBUG_IMAGE_H

#include "vm/module/wasm_module.h"

/* From malloc; NULL without memory. */
char *debug_image_new(const struct wasm_module *module, size_t *size);

#endif
