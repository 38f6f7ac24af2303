/* Counts frames, and remembers the counts. */
#include "vm/runtime/depth.h"

#include <sys/param.h>

#include "vm/code/walk.h"
#include "vm/state/instance.h"

/* 0 if it is not known. */
static uint32_t known_depth(const struct walk *walk)
{
    if (walk->compiled && walk->link == frame_gate(walk->gate)->noted_link)
        return frame_gate(walk->gate)->noted_depth;
    return walk->frame ? walk->frame->depth : 0;
}

static void note_depth(tapvm_store *store, const struct walk *walk, uint32_t depth)
{
    if (walk->frame)
        ((struct frame *)walk->frame)->depth = depth;
    struct gate *gate = walk->compiled ? frame_gate(walk->gate) : NULL;
    /* Not the innermost frame's own: it may move among its inlined calls without a poll. */
    if (!gate || walk->link != gate->exit->caller || walk->link == gate->noted_link)
        return;
    gate->noted_link = walk->link;
    gate->noted_depth = depth;
    store->return_barrier = MIN(store->return_barrier, (uintptr_t)walk->link + 1);
}

uint32_t frame_depth(struct frame *frame)
{
    if (frame->depth)
        return frame->depth;
    tapvm_store *store = frame->instance->store;
    uintptr_t barrier = store->return_barrier;
    uint32_t known = 0;
    uint32_t unknown = 0;
    engine_lock(store->engine);
    for (struct walk walk = walk_from(frame); !known && walk_next(&walk); unknown += !known)
        known = known_depth(&walk);
    for (struct walk walk = walk_from(frame); unknown && walk_next(&walk); unknown--)
        note_depth(store, &walk, known + unknown);
    engine_unlock(store->engine);
    if (store->return_barrier != barrier)
        store_arm(store);
    return frame->depth;
}

void depth_follow_return(tapvm_store *store, struct gate *gate, const struct image *image,
                         const struct native_site *site)
{
    const struct native_link *polling = gate->exit->caller;
    if ((uintptr_t)polling < store->return_barrier)
        return;
    if (gate->noted_link && gate->noted_link < polling) {
        gate->noted_link = polling;
        for (; site; site = image_parent_site(image, site))
            gate->noted_depth--;
    }
    /* A gate further out may have a note too. */
    store->return_barrier = (uintptr_t)(gate->noted_link ? gate->noted_link : gate->entry) + 1;
}
