/*
 * The profile that level 1 takes for level 2: a few words for each block, about its last step.
 * A br_table has one for each of its ways. Threads race for them, and they may wrap: they are only
 * a hint.
 */
#ifndef VM_FLOW_BRANCH_COUNTS_H
#define VM_FLOW_BRANCH_COUNTS_H

#include "vm/flow/graph.h"

/* Of a branch with two ways: how often it ran, and how often the next instruction followed. */
enum {
    TIMES_REACHED,
    TIMES_PASSED
};

/*
 * Of an indirect call: a majority vote on its callable, which is named by the low bits of its
 * distance from the caller's instance. A vote for it adds 1 to the margin, and any other takes 2.
 */
enum {
    VOTED_CALLEE,
    VOTE_MARGIN
};

/* A block has a word for each edge, and one more. This is the first, for a block with edges. */
static inline size_t branch_counts_index(const struct flow_graph *graph,
                                         const struct wasm_step *last)
{
    return (size_t)(flow_block(graph, last)->edges - graph->edges) + flow_block_number(graph, last);
}

/* The last block has the last edge. */
static inline size_t branch_counts_size(const struct flow_graph *graph)
{
    const struct wasm_step *end = &graph->steps[graph->step_count - 1];
    return branch_counts_index(graph, end) + flow_block(graph, end)->edge_count + 1;
}

/* NULL if `counts` is. */
static inline const uint32_t *branch_counts_at(const uint32_t *counts,
                                               const struct flow_graph *graph,
                                               const struct wasm_step *last)
{
    return counts ? counts + branch_counts_index(graph, last) : NULL;
}

#endif
