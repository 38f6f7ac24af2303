/*
 * Compiled code raises one counter for a whole chain of blocks. A block is *linked* to an earlier
 * one that always runs just before it, and a counter stands for its own block and for each block
 * along those links. So a counter is raised only where control leaves a chain:
 *
 *     A  br_if $out   B  br_if $out   C  br $loop      one increment on any path, not up to three
 *     A  if   B   end   C                              C is linked to A, and B counts by itself
 *
 * Counts are then sums of counters, and never differences, so the watcher can still read them at
 * any moment and see none fall. No chain crosses a call or the head of a loop: at a safepoint,
 * all that has run is counted.
 *
 * The chains depend on the body alone, because all compiled copies of it share their counters.
 */
#ifndef VM_FLOW_CHAINS_H
#define VM_FLOW_CHAINS_H

#include "vm/flow/graph.h"

struct chain_block {
    uint32_t last_offset;
    uint32_t split;    /* the block that waits for the `end` of the arm that this is in, if any */
    bool is_continued; /* a later block is linked to it */
    bool splits;       /* that block follows the `end` at which all of its paths meet again */
    bool is_dispatch;  /* shortcuts go past it: see vm/flow/shortcuts.h */
};

struct chains {
    uint32_t first_counter, block_count;
    struct chain_block *blocks;
    uint32_t links[]; /* for each block, the one that it is linked to, or itself */
};

/* From malloc. NULL without memory. */
struct chains *chains_find(const struct wasm_module *wasm, uint32_t function);

/* Whether a block that is continued must raise its counter on this branch. */
static inline bool chain_is_left(const struct chains *chains, const struct flow_edge *edge)
{
    const struct chain_block *block = &chains->blocks[edge->from];
    return block->is_continued && !block->splits &&
           (edge->kind != EDGE_FORWARD || chains->links[edge->to] != edge->from);
}

/* Compiled code stops at this offset, in mid-chain: counts the blocks that it has finished. */
void chains_settle(const struct chains *chains, uint32_t offset, uint64_t *counters);

#endif
