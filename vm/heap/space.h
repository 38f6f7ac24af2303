/* The heap's blocks and mark bits. Only vm/heap includes it. */
#ifndef VM_HEAP_SPACE_H
#define VM_HEAP_SPACE_H

#include "vm/state/heap_object.h"

#define NO_HEAP_BLOCK UINT32_MAX
#define MARK_WORDS_OF_A_BLOCK (HEAP_BLOCK_BYTES / HEAP_GRANULE_BYTES / 64)

enum block_use {
    BLOCK_FREE,
    BLOCK_OF_CELLS,
    BLOCK_LARGE,     /* an object starts at its start, and takes `span` blocks */
    BLOCK_CONTINUED, /* by the large object that starts `span` blocks before */
};

struct heap_block {
    uint32_t span;
    uint32_t next;       /* among the blocks of its class that have free cells */
    uint16_t cell_bytes; /* of BLOCK_OF_CELLS */
    uint8_t use;         /* enum block_use */
    uint8_t size_class;
    bool is_full;     /* allocation has gone through it since the last collection */
    bool is_resident; /* or else it reads as zeros and takes no memory */
};

struct heap_space {
    char *base;
    struct heap_block *blocks;
    uint64_t *marks;     /* of the objects that the last collection kept */
    uint64_t *new_marks; /* of those that the one in progress has found */
    uint32_t block_count, reserved_blocks;
    uint32_t used_blocks, resident_blocks;
    /* Searches for one free block, and for several, start here. A collection resets them. */
    uint32_t first_free, first_free_span;
    uint32_t unswept[HEAP_LARGE_CLASS];   /* the head of each class's list */
    uint32_t run_bytes[HEAP_LARGE_CLASS]; /* what each class's run began with */
    uint64_t collect_at_bytes;            /* of figures.allocated_bytes */
    uint64_t collected_at_bytes;          /* the same, at the last collection */

    /* See heap_events.c. */
    bool is_sampled;
    uint64_t look_at_bytes; /* of figures.allocated_bytes: when to look for tracers again */
    uint64_t random;
    uint32_t sample_distances[HEAP_LARGE_CLASS]; /* in cells from the run's end; 0 if undrawn */
};

static inline char *block_start(const struct heap_space *space, uint32_t block)
{
    return space->base + (size_t)block * HEAP_BLOCK_BYTES;
}

static inline size_t granule_of(const struct heap_space *space, const void *address)
{
    return ((uintptr_t)address - (uintptr_t)space->base) / HEAP_GRANULE_BYTES;
}

static inline bool is_marked(const uint64_t *marks, size_t granule)
{
    return marks[granule / 64] >> (granule % 64) & 1;
}

/* Only reserves addresses. NULL when the OS refuses. */
struct heap_space *space_new(uint64_t limit_bytes);
void space_free(struct heap_space *space);

/* Returns the first of `count` blocks, or NO_HEAP_BLOCK at the limit. The caller sets their use. */
uint32_t space_take_blocks(struct heap_space *space, uint64_t count, uint64_t most_blocks,
                           bool wants_zeros);

/* Gives the memory of free blocks back to the OS, but for the first `kept` of them. */
void space_release_blocks(struct heap_space *space, uint64_t kept);

/* The allocated object that has a byte at this address, which may be any number. Else NULL. */
struct object *space_object_around(const struct heap *heap, uintptr_t address);

#endif
