/*
 * Where a module says that its symbols are: its sections external_debug_info and sourceMappingURL.
 * The guest chose these paths.
 * https://github.com/WebAssembly/tool-conventions/blob/main/Debugging.md
 */
#ifndef VM_SYMBOLS_ASIDE_SYMBOL_LINKS_H
#define VM_SYMBOLS_ASIDE_SYMBOL_LINKS_H

#include "vm/symbols/aside/symbol_file.h"

#define MAX_LINK_BYTES 1024

/* Sets the module's `links`, and opens nothing. `path` is that of its file, or NULL. */
void symbol_links_find(struct wasm_module *module, const char *path);
void symbol_links_free(struct wasm_module *module);

/* For a file that was applied: it takes the place of those that the module names. */
void symbol_links_add_read(struct wasm_module *module, const char *path);

/* Fails for a URL, and for a path that is relative to a module which has no file. */
tapvm_error *symbol_link_check(const char *link);

/*
 * Applies a linked file, or takes over the `failure` to read it. False if it was of no use. That,
 * and any doubt, become the module's warning of that index.
 */
bool symbol_link_apply(struct wasm_module *module, size_t index, const char *link,
                       struct symbol_file *file, tapvm_error *failure);

/* Reads and applies those that lie in or under the module's own directory. */
void symbol_links_follow_nearby(struct wasm_module *module);

#endif
