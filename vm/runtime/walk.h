/*
 * Walks a store's guest frames, innermost first, passing over boundaries and host functions. The
 * stack must be at rest: walk it from its own thread, or hold the store.
 */
#ifndef VM_RUNTIME_WALK_H
#define VM_RUNTIME_WALK_H

#include "vm/runtime/module.h"

struct walk {
    const struct frame *next;
    /* The frame that walk_next found. */
    const struct frame *frame;
    struct function *function;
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

/* With the engine's lock held: where in its function the found frame stands. */
struct walk_place walk_place(const struct walk *walk);

/* From `frame` outwards, up to and without `end`, which may be NULL. */
uint32_t count_guest_frames(const struct frame *frame, const struct frame *end);

#endif
