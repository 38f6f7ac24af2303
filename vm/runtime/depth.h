/*
 * The depth of a frame, in constant time on average and at no cost until somebody asks.
 *
 * Counting stops at the first frame whose depth is known, and notes the depths on its way. An
 * interpreted frame has a field for it, which a call clears. A run of compiled frames keeps one
 * depth in its gate, and the watermark is its return barrier: when the noted frame returns, its
 * caller polls, and the note moves out by one frame.
 */
#ifndef VM_RUNTIME_DEPTH_H
#define VM_RUNTIME_DEPTH_H

#include "vm/code/gate.h"
#include "vm/code/image.h"

/* 1 for the outermost. From the store's own thread, without the engine's lock. */
uint32_t frame_depth(struct frame *frame);

/* For a compiled frame that polls at this site. The caller arms the store afterwards. */
void depth_follow_return(tapvm_store *store, struct gate *gate, const struct image *image,
                         const struct native_site *site);

#endif
