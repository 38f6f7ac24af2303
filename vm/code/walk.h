/*
 * Walks a store's guest frames in both tiers, innermost first, inlined ones included. It passes
 * over boundaries and host functions. Hold the engine's lock, and have the stack at rest: walk it
 * from its own thread, or hold the store.
 */
#ifndef VM_CODE_WALK_H
#define VM_CODE_WALK_H

#include "vm/code/compiled.h"
#include "vm/code/gate.h"

struct walk {
    const struct frame *next;
    const struct frame *gate;       /* while it is among compiled frames */
    const struct native_link *link; /* returns into the compiled frame that was found */

    /* What walk_next found. */
    struct function *function;
    const struct frame *frame; /* NULL for a compiled frame that stands in for none */
    struct compiled *compiled; /* NULL in the interpreter */
    const struct native_site *site;
};

/* How much of its block a frame has run without the block's counter knowing. */
enum uncounted {
    UNCOUNTED_NOTHING,
    UNCOUNTED_BEFORE,  /* the instructions before the offset */
    UNCOUNTED_THROUGH, /* that one too */
};

struct walk_place {
    uint32_t offset;
    tapvm_tier tier;
    enum uncounted uncounted;
};

static inline struct walk walk_from(const struct frame *frame)
{
    return (struct walk){.next = frame};
}

bool walk_next(struct walk *walk);

/* Where in its function the found frame stands. */
struct walk_place walk_place(const struct walk *walk);

/* From `frame` outwards. */
uint32_t count_guest_frames(const struct frame *frame);

#endif
