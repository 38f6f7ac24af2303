/* Reads and validates the type section. */
#ifndef VM_DECODE_TYPE_SECTION_H
#define VM_DECODE_TYPE_SECTION_H

#include "vm/module/reader.h"

/* Fills in the module's types. A failure is left in the reader. */
void read_type_section(struct reader *reader, struct wasm_module *module);

/*
 * For a component, which has core types outside any module. Adds one group to the module's types,
 * and leaves its subtypes unchecked. Its parts overwrite the start of `exact_pool` and
 * `field_pool`, which have room for one more than the bytes that are left.
 */
void read_recursion_group(struct reader *reader, struct wasm_module *module, size_t *type_capacity);

/* Whether `sub` may declare that supertype, where `matches` is the subtyping of value types. */
typedef bool type_test(const void *context, wasm_type sub, wasm_type super);
bool type_extends(const struct wasm_defined_type *sub, const struct wasm_defined_type *super,
                  type_test *matches, const void *context);

#endif
