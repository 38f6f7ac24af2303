/*
 * Which locals may still be read after each block. A frame that enters or leaves optimised code
 * carries only those, or every local would have to stay alive through every loop.
 */
#ifndef VM_FLOW_LIVENESS_H
#define VM_FLOW_LIVENESS_H

#include "vm/flow/graph.h"

struct liveness {
    uint64_t *live_out; /* a set for each block */
    size_t words;       /* in a set */
    /* Live locals times the branches that bring them to a loop: about what the phis will cost. */
    uint64_t loop_weight;
};

/* False without memory. The caller frees `live_out`. */
bool liveness_find(const struct flow_graph *graph, uint32_t local_count, struct liveness *liveness);

static inline bool is_live_out(const struct liveness *liveness, uint32_t block, uint32_t local)
{
    return liveness->live_out[block * liveness->words + local / 64] >> (local % 64) & 1;
}

#endif
