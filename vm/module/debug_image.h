/* libdw reads only ELF files, so a module's DWARF sections are wrapped in one. */
#ifndef VM_MODULE_DEBUG_IMAGE_H
#define VM_MODULE_DEBUG_IMAGE_H

#include "vm/module/module.h"

/* From malloc; NULL without memory. */
char *debug_image_new(const struct wasm_module *module, size_t *size);

#endif
