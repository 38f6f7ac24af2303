/* The provider that reads DWARF. */
#ifndef VM_SYMBOLS_DEBUG_INFO_H
#define VM_SYMBOLS_DEBUG_INFO_H

#include "vm/symbols/provider.h"

extern const struct source_provider dwarf_provider;

/*
 * The provider's tables for the code of `module`, from the sections of `container`: the module
 * itself, or a debug file, which must outlive them. Reads nothing yet. NULL if there is no DWARF.
 */
struct debug_info *debug_info_open(const struct wasm_module *module,
                                   const struct wasm_module *container);

/* Whether the container's DWARF is plainly that of other code. */
bool debug_info_misfits(const struct wasm_module *module, const struct wasm_module *container);

/* How many compilation units have had their lines read so far. */
uint32_t wasm_source_units_read(const struct wasm_module *module);

#endif
