/* The names that a module gives itself and its functions. Any thread may ask. */
#ifndef VM_SYMBOLS_NAME_SECTION_H
#define VM_SYMBOLS_NAME_SECTION_H

#include "vm/module/wasm_module.h"

/* As they stand in the module. Either may be empty. */
struct function_names {
    struct wasm_bytes symbol; /* in the name section */
    struct wasm_bytes exported;
};

/* Reads the module's own name only. NULL without memory. */
struct names *names_new(const struct wasm_module *module, const char *fallback_name);
void names_free(struct names *names);

/* As wasm_borrow_names. */
void names_borrow(struct names *names, const struct wasm_module *container);
/* One more than the highest index of a function that its name section names. */
uint64_t names_count_functions(const struct wasm_module *container);

const char *names_module(const struct names *names);
/* Before any other thread has them. False without memory. */
bool names_rename_module(struct names *names, const char *name);
/* As wasm_set_export_alias. */
bool names_set_alias(struct names *names, uint32_t function, char *alias);
/* NULL if it has none. */
const char *names_alias(const struct names *names, uint32_t function);

/* NULL without memory. */
const struct function_names *names_of_function(struct names *names, uint32_t function);

/* Of a struct or an array: by the name section, or else such as "array[N]". NULL without memory. */
const char *names_of_type(struct names *names, uint32_t type);

/* By the name section, an import or an export, or else "tag[N]". From malloc, or NULL. */
char *wasm_tag_name(const struct wasm_module *module, uint32_t tag);

/* Demangled, printable, and cut if it is very long. From malloc; NULL without memory. */
char *readable_symbol(struct wasm_bytes symbol);

#endif
