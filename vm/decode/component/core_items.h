/* Core types, and the types of core modules, as a component sees them. */
#ifndef VM_DECODE_COMPONENT_CORE_ITEMS_H
#define VM_DECODE_COMPONENT_CORE_ITEMS_H

#include "vm/decode/component/component_decoder.h"

/* Its types have ids in place of indices, so those of any two modules compare. */
struct core_item {
    uint32_t defined; /* of a function, a tag or a type */
    wasm_type value;  /* of a global, or of a table's elements */
    bool is_mutable;
    struct wasm_limits limits;
    struct wasm_bytes module, field; /* of an import; interned */
};

/* Adds a recursion group or a module's type to the current scope. */
void read_core_type(struct component_decoder *decoder);
void add_core_type(struct component_decoder *decoder, const struct component_type *type);

const struct component_type *core_module_type(struct component_decoder *decoder,
                                              const struct wasm_module *module);

/* These two are for signatures of numbers. */
const struct component_type *core_function_type(struct component_decoder *decoder,
                                                const struct wasm_signature *signature);
void expect_core_signature(struct component_decoder *decoder, const char *what,
                           const struct component_type *function,
                           const struct wasm_signature *signature);
/* It lasts as long as the component. */
tapvm_signature erased_core_signature(struct component_decoder *decoder,
                                      const struct component_type *function);

/* Why `actual` cannot be imported as `expected`; or NULL. */
const char *core_mismatch(const struct component_decoder *decoder, enum component_sort sort,
                          const struct core_item *actual, const struct core_item *expected);

/* Its name for a message. That of a core import has two parts. */
struct quoted quote_member(const struct component_member *member);

#endif
