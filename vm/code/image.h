/*
 * What a compilation makes: position-independent machine code that reaches the guest's state
 * through its instance, and the tables that tie its addresses to the guest's instructions.
 */
#ifndef VM_CODE_IMAGE_H
#define VM_CODE_IMAGE_H

#include "vm/code/site_table.h"

enum level {
    LEVEL_BASELINE = 1,  /* by vm/baseline; it can be entered at any loop */
    LEVEL_OPTIMISED = 2, /* by LLVM */
};

#define MOST_INLINE_DEPTH 6

/* Compiled code checks the stack after it has made its frame, so a frame has to be bounded. */
#define MOST_NATIVE_FRAME_BYTES 131072

/* A place in guest code. Sites count from 1. */
struct native_site {
    uint32_t function; /* its index in the module */
    uint32_t offset;
    uint32_t parent; /* the call that inlined it, or 0 */
    uint32_t height; /* of the operand stack, where a frame may leave */
    uint32_t kind;   /* enum position_kind, or 0 where a frame can only be sampled */
};

struct address_row {
    uint32_t address;
    uint32_t site;
};

struct image {
    uint8_t *bytes; /* the entry point first; freed once they are in the arena */
    uint32_t size;
    ARRAY(struct native_site) sites;
    ARRAY(struct address_row) rows;     /* each holds from its address to the next row's */
    ARRAY(struct address_row) accesses; /* each lies just after one: see access_marks.h */
    ARRAY(uint32_t) entry_loops; /* ascending offsets of the loops where a frame can come in */
    ARRAY(uint32_t) functions;   /* the function itself, then each that it inlined, once */
    struct site_table probes;
    const struct counter_tree *tree; /* the module's; NULL unless its counts are derived */
    uint32_t *regions;               /* in that tree, of each site */
    struct twin *twin;               /* or NULL: see vm/llvm/twin.h */
};

/* The other of plain and counting code, until it is assembled. */
struct twin {
    struct image image; /* with no bytes and no addresses */
    char *assembly;
    uint32_t inlined_calls, dispatched_calls, ir_size_before, ir_size_after;
};

/* What vm/precompiled stores beside the bytes. Every member of their rows is a uint32_t. */
#define IMAGE_TABLES(TABLE)                                                                        \
    TABLE(sites) TABLE(rows) TABLE(accesses) TABLE(entry_loops) TABLE(functions)

void image_free(struct image *image);
void twin_free(struct twin *twin);

bool image_has_entry_loop(const struct image *image, uint32_t offset);
const struct native_site *image_site_at(const struct image *image, uint32_t address);
/* For the address of a guest access. Exact, where in optimised code image_site_at is only near. */
const struct native_site *image_fault_site(const struct image *image, uint32_t address);

/* NULL for the outermost. */
static inline const struct native_site *image_parent_site(const struct image *image,
                                                          const struct native_site *site)
{
    return site->parent ? &image->sites.items[site->parent - 1] : NULL;
}

#endif
