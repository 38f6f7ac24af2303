/*
 * Estimates what libdw would allocate for a module's DWARF. It joins each file's name to its
 * directory, and reads abbreviations afresh for each unit, so 100 KB can be made to cost gigabytes.
 */
#ifndef VM_SYMBOLS_DEBUG_COST_H
#define VM_SYMBOLS_DEBUG_COST_H

#include "vm/module/wasm_module.h"
#include "vm/symbols/libdw.h"

struct debug_cost {
    const struct wasm_module *module;
    struct wasm_bytes line_tables;
    size_t longest_line_string, longest_string; /* in .debug_line_str and .debug_str */
    int64_t bytes_left;
};

struct debug_cost debug_cost_begin(const struct wasm_module *module);

/* False once the units so far cost more than a module of this size may. */
bool debug_cost_add(struct debug_cost *cost, const struct libdw *dw, Dwarf_Die *root);

#endif
