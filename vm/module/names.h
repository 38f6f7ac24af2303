/* What a module keeps in order to answer the questions about names in symbols.h. */
#ifndef VM_MODULE_NAMES_H
#define VM_MODULE_NAMES_H

#include "vm/module/module.h"

/* Reads the module's own name only. NULL without memory. */
struct names *names_new(const struct wasm_module *module, const char *fallback_name);
void names_free(struct names *names);

#endif
