/*
 * Which locals may still be read at each step. A frame that enters or leaves optimised code carries
 * only those, or every local would have to stay alive through every loop.
 */
#ifndef VM_FLOW_LIVENESS_H
#define VM_FLOW_LIVENESS_H

#include "vm/flow/outline.h"

struct liveness {
    uint64_t *sets; /* one for each step: what is live just after it, if it polls */
    size_t words;   /* in a set */
    /* Live locals times the branches that bring them to a loop: about what the phis will cost. */
    uint64_t loop_weight;
};

/* The steps have been through find_shortcuts. False without memory. The caller frees `sets`. */
bool liveness_find(const struct wasm_module *wasm, uint32_t function, const struct wasm_step *steps,
                   size_t step_count, struct liveness *liveness);

static inline bool liveness_has(const struct liveness *liveness, size_t step, uint32_t local)
{
    return liveness->sets[step * liveness->words + local / 64] >> (local % 64) & 1;
}

#endif
