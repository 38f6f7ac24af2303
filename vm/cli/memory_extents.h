/* The parts of a linear memory that hold anything but zeroes. */
#ifndef VM_CLI_MEMORY_EXTENTS_H
#define VM_CLI_MEMORY_EXTENTS_H

#include "probes/base/array.h"
#include "vm/state/linear_memory.h"

struct memory_extent {
    uint64_t start, bytes;
    uint32_t memory; /* its index */
};

typedef ARRAY(struct memory_extent) memory_extents;

/* Appends at most `most`, in order, so a large memory has wider gaps. False without memory. */
bool memory_find_extents(const struct memory *memory, uint32_t index, size_t most,
                         memory_extents *extents);

#endif
