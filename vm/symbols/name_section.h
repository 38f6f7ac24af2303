/* What a module keeps in order to answer the questions about names in symbols.h. */
#ifndef VM_SYMBOLS_NAME_SECTION_H
#define VM_SYMBOLS_NAME_SECTION_H

#include "vm/module/wasm_module.h"

/* Reads the module's own name only. NULL without memory. */
struct names *names_new(const struct wasm_module *module, const char *fallback_name);
void names_free(struct names *names);

#endif
