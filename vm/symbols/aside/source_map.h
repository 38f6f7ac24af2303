/*
 * Source maps of version 3. For WebAssembly they have one generated line, whose columns are offsets
 * in the module's file. https://tc39.es/ecma426/
 */
#ifndef VM_SYMBOLS_ASIDE_SOURCE_MAP_H
#define VM_SYMBOLS_ASIDE_SOURCE_MAP_H

#include "vm/symbols/provider.h"

struct source_map;

bool looks_like_source_map(struct wasm_bytes bytes);

/* The error quotes nothing of the file. */
tapvm_error *source_map_parse(struct wasm_bytes bytes, struct source_map **map);
void source_map_free(struct source_map *map);

/*
 * Becomes one of the module's providers if its offsets fall on that module's instructions, even
 * though the code has moved in the file. It must then outlive the module.
 */
tapvm_error *source_map_apply(const struct source_map *map, const struct wasm_module *module);

#endif
