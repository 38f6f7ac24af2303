/* The memory that a module starts with, read from its data segments. Between them lie zeroes. */
#ifndef VM_SYMBOLS_GO_INITIAL_MEMORY_H
#define VM_SYMBOLS_GO_INITIAL_MEMORY_H

#include "vm/module/wasm_module.h"

struct initial_segment {
    uint64_t address;
    struct wasm_bytes bytes;
};

struct initial_memory {
    struct initial_segment *segments; /* by address; its owner frees them */
    size_t count;
};

/* False without memory. Overlapping segments, which Go's linker never writes, give no contents. */
bool initial_memory_index(struct initial_memory *memory, const struct wasm_module *module);

void initial_memory_read(const struct initial_memory *memory, uint64_t address, void *to,
                         size_t size);

/* Visits the aligned words that are not zero, from the highest down, until `visit` returns true. */
bool initial_memory_search(const struct initial_memory *memory,
                           bool (*visit)(void *data, uint64_t address, uint64_t word), void *data);

#endif
