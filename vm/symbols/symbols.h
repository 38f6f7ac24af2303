/*
 * Names and source positions, from the name section and DWARF. Each is read at its first use, from
 * any thread. A damaged section gives less information, never an error. All text is printable.
 */
#ifndef VM_SYMBOLS_SYMBOLS_H
#define VM_SYMBOLS_SYMBOLS_H

#include "vm/module/wasm_module.h"

/* Lives as long as the module. */
const char *wasm_module_name(const struct wasm_module *module);

/* Demangled, else an export's name, else "func[N]". From malloc; NULL without memory. */
char *wasm_function_name(const struct wasm_module *module, uint32_t function);

/* Static, such as "C" or "Rust", or NULL. */
const char *wasm_function_language(const struct wasm_module *module, uint32_t function);

/* `offset` may be TAPVM_WHOLE_FUNCTION. The file name lives as long as the module. */
tapvm_source wasm_source(const struct wasm_module *module, uint32_t function, uint32_t offset);

/* Fails when the module has DWARF, and libdw, which reads it, is not installed. */
tapvm_error *wasm_check_sources(const struct wasm_module *module);

/* Reads all source lines now. */
void wasm_read_sources(const struct wasm_module *module);

/* How many compilation units have had their lines read so far. */
uint32_t wasm_source_units_read(const struct wasm_module *module);

#endif
