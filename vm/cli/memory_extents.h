/* The parts of a linear memory that hold anything but zeroes. */
#ifndef VM_CLI_MEMORY_EXTENTS_H
#define VM_CLI_MEMORY_EXTENTS_H

#include "probes/base/array.h"
#include "vm/state/linear_memory.h"

struct memory_extent {
    uint64_t start, bytes;
};

typedef ARRAY(struct memory_extent) memory_extents;

/* In order, and at most 65,536 of them. False without memory. */
bool memory_find_extents(const struct memory *memory, memory_extents *extents);

#endif
