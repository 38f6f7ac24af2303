/* Backward data flow over the graph, repeated until nothing changes. */
#include "vm/flow/liveness.h"

#include <stdlib.h>
#include <string.h>

/* Each pass settles one more level of nested loops. Past this, every local counts as live. */
#define MOST_PASSES 12

struct solver {
    const struct flow_graph *graph;
    struct liveness *result;
    uint64_t *live_in;   /* a set for each block, and the exit block's, which is empty */
    uint64_t *live;      /* at the step in hand */
    bool *is_read_early; /* for each block: an edge goes back to it */

    uint64_t *caught;   /* a set for each try: what its handlers read, and those further out */
    uint32_t *pending;  /* room for the number of each */
    bool *is_summed_up; /* for each, in this pass */
};

static bool merge(uint64_t *into, const uint64_t *from, size_t words)
{
    uint64_t added = 0;
    for (size_t i = 0; i < words; i++) {
        added |= from[i] & ~into[i];
        into[i] |= from[i];
    }
    return added;
}

static void set_live(uint64_t *set, uint32_t local, bool is_live)
{
    set[local / 64] &= ~(UINT64_C(1) << (local % 64));
    set[local / 64] |= (uint64_t)is_live << (local % 64);
}

/* For the block `number`, which throws to that try. Outer tries come first, and each only once. */
static const uint64_t *live_in_handlers(struct solver *s, uint32_t first_try, uint32_t number)
{
    const struct try_block *tries = s->graph->handlers.tries.items;
    const struct catch_clause *clauses = s->graph->handlers.clauses.items;
    size_t words = s->result->words, count = 0;
    for (uint32_t at = first_try; at != NO_TRY && !s->is_summed_up[at]; at = tries[at].outer)
        s->pending[count++] = at;
    while (count) {
        uint32_t at = s->pending[--count];
        s->is_summed_up[at] = true;
        if (tries[at].outer != NO_TRY)
            merge(&s->caught[at * words], &s->caught[tries[at].outer * words], words);
        for (uint32_t i = tries[at].first_clause; i != NO_CLAUSE; i = clauses[i].next) {
            merge(&s->caught[at * words], &s->live_in[clauses[i].edge.to * words], words);
            s->is_read_early[clauses[i].edge.to] |= clauses[i].edge.to <= number;
        }
    }
    return &s->caught[first_try * words];
}

/* Returns whether it changed a set that this pass has already read. */
static bool solve_block(struct solver *s, uint32_t number)
{
    const struct basic_block *block = &s->graph->blocks[number];
    size_t words = s->result->words;
    uint64_t *live_out = &s->result->live_out[number * words];
    for (uint32_t i = 0; i < block->edge_count; i++) {
        const struct flow_edge *edge = &block->edges[i];
        const uint64_t *successor = &s->live_in[edge->to * words];
        merge(live_out, successor, words);
        if (edge->kind == EDGE_THROW && edge->first_try != NO_TRY)
            merge(live_out, live_in_handlers(s, edge->first_try, number), words);
        s->is_read_early[edge->to] |= edge->to <= number;
        for (size_t word = 0; edge->kind == EDGE_BACK && word < words; word++)
            s->result->loop_weight += (uint64_t)__builtin_popcountll(successor[word]);
        /* Its poll may leave to the dispatch loop's header, which reads the state just set. */
        if (edge->kind == EDGE_THREADED && edge->to <= number)
            set_live(live_out, block->last[-1].instruction.index, true);
    }
    memcpy(s->live, live_out, words * sizeof(uint64_t));
    const struct wasm_step *first = number ? block[-1].last + 1 : s->graph->steps;
    for (const struct wasm_step *step = block->last; step > first;) {
        enum opcode opcode = (--step)->instruction.opcode;
        if (opcode == OP_LOCAL_GET || opcode == OP_LOCAL_SET || opcode == OP_LOCAL_TEE)
            set_live(s->live, step->instruction.index, opcode == OP_LOCAL_GET);
    }
    return merge(&s->live_in[number * words], s->live, words) && s->is_read_early[number];
}

bool liveness_find(const struct flow_graph *graph, uint32_t local_count, struct liveness *liveness)
{
    size_t words = liveness->words = local_count / 64 + 1, count = graph->block_count;
    size_t try_count = graph->handlers.tries.count;
    liveness->live_out = calloc(count * words, sizeof(uint64_t));
    struct solver s = {.graph = graph,
                       .result = liveness,
                       .live_in = calloc((count + 1) * words, sizeof(uint64_t)),
                       .live = calloc(words, sizeof(uint64_t)),
                       .is_read_early = calloc(count + 1, sizeof(bool)),
                       .caught = calloc((try_count + 1) * words, sizeof(uint64_t)),
                       .pending = calloc(try_count + 1, sizeof(uint32_t)),
                       .is_summed_up = calloc(try_count + 1, sizeof(bool))};
    bool has_memory = liveness->live_out && s.live_in && s.live && s.is_read_early && s.caught &&
                      s.pending && s.is_summed_up;
    bool has_changed = has_memory;
    for (int pass = 0; has_changed && pass < MOST_PASSES; pass++) {
        has_changed = false;
        liveness->loop_weight = 0;
        memset(s.is_summed_up, false, try_count);
        for (uint32_t block = graph->block_count; block-- > 0;)
            has_changed |= solve_block(&s, block);
    }
    if (has_changed)
        memset(liveness->live_out, 0xff, count * words * sizeof(uint64_t));
    free(s.live_in);
    free(s.live);
    free(s.is_read_early);
    free(s.caught);
    free(s.pending);
    free(s.is_summed_up);
    return has_memory;
}
