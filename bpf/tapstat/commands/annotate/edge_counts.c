/*
 * As much control enters a block as begins it, and as much leaves as finishes it. So an edge that
 * is the last unknown one at either of its ends has what is left there, and that settles others in
 * turn. Only several br_tables with the same targets can leave a choice, which is made greedily.
 *
 * A live guest's counters are read one after another, so they need not balance. No edge gets more
 * than is left at its other end.
 */
#include "bpf/tapstat/commands/annotate/edge_counts.h"

#include <sys/param.h>

/* The way into a block, or out of it. */
struct side {
    uint64_t left;
    uint32_t unknown_count;
    uint32_t unknown_edges; /* their indices, XORed: that of the last one, when one is left */
};

struct solver {
    edge_array *edges;
    struct side *sides; /* two for each block */
    bool *is_known;
    ARRAY(struct side *) ready; /* has room for every side */
};

static struct side *way_in(const struct solver *solver, uint32_t block)
{
    return &solver->sides[2 * (size_t)block];
}

static struct side *way_out(const struct solver *solver, uint32_t block)
{
    return way_in(solver, block) + 1;
}

static void settle(struct solver *solver, uint32_t index)
{
    struct counted_edge *edge = &solver->edges->items[index];
    struct side *ends[] = {way_out(solver, edge->from), way_in(solver, edge->to)};
    edge->count = MIN(ends[0]->left, ends[1]->left);
    solver->is_known[index] = true;
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ends[i]->left -= edge->count;
        ends[i]->unknown_edges ^= index;
        if (--ends[i]->unknown_count == 1)
            solver->ready.items[solver->ready.count++] = ends[i];
    }
}

static void settle_ready(struct solver *solver)
{
    while (solver->ready.count > 0) {
        const struct side *side = solver->ready.items[--solver->ready.count];
        if (side->unknown_count == 1)
            settle(solver, side->unknown_edges);
    }
}

/* All returns are one more edge, to a block that takes any amount. */
static void solve(struct solver *solver, const struct flow_graph *graph,
                  const struct block_runs *runs)
{
    uint32_t block_count = graph->block_count;
    for (uint32_t i = 0; i < solver->edges->count; i++) {
        const struct counted_edge *edge = &solver->edges->items[i];
        struct side *ends[] = {way_out(solver, edge->from), way_in(solver, edge->to)};
        for (size_t end = 0; end < COUNT_OF(ends); end++) {
            ends[end]->unknown_count++;
            ends[end]->unknown_edges ^= i;
        }
    }
    /* Nothing says how often a handler was thrown to, so its way in never settles an edge. */
    for (size_t i = 0; i < graph->handlers.clauses.count; i++)
        way_in(solver, graph->handlers.clauses.items[i].edge.to)->unknown_count += 2;
    *way_in(solver, block_count) = (struct side){.left = UINT64_MAX, .unknown_count = UINT32_MAX};
    for (uint32_t block = 0; block < block_count; block++) {
        way_in(solver, block)->left = runs[block].begun;
        way_out(solver, block)->left = runs[block].finished;
    }
    for (size_t i = 0; i < 2 * (size_t)block_count; i++)
        if (solver->sides[i].unknown_count == 1)
            solver->ready.items[solver->ready.count++] = &solver->sides[i];
    settle_ready(solver);
    for (uint32_t i = 0; i < solver->edges->count; i++) {
        if (!solver->is_known[i])
            settle(solver, i);
        settle_ready(solver);
    }
}

/* `last_from` notes for each block the one that last got an edge to it, plus 1. */
static bool list_edges(const struct flow_graph *graph, struct block_runs *runs, edge_array *edges,
                       uint32_t *last_from)
{
    for (uint32_t from = 0; from < graph->block_count; from++) {
        const struct basic_block *block = &graph->blocks[from];
        for (uint32_t i = 0; runs[from].finished && i < block->edge_count; i++) {
            uint32_t to = block->edges[i].to;
            bool is_threaded = block->edges[i].kind == EDGE_THREADED;
            if (is_threaded) {
                struct block_runs *skipped = &runs[block->skipped];
                skipped->begun -= MIN(skipped->begun, runs[from].finished);
                skipped->finished -= MIN(skipped->finished, runs[from].finished);
            }
            if (last_from[to] == from + 1 || (to < graph->block_count && !runs[to].begun))
                continue;
            last_from[to] = from + 1;
            if (!ARRAY_PUSH(edges, (struct counted_edge){from, to, 0, is_threaded}))
                return false;
        }
    }
    return true;
}

bool edges_count(const struct flow_graph *graph, struct block_runs *runs, edge_array *edges)
{
    size_t blocks = (size_t)graph->block_count + 1;
    uint32_t *last_from = calloc(blocks, sizeof *last_from);
    bool has_memory = last_from && list_edges(graph, runs, edges, last_from);
    free(last_from);

    struct solver solver = {.edges = edges,
                            .sides = calloc(2 * blocks, sizeof *solver.sides),
                            .is_known = calloc(edges->count + 1, sizeof *solver.is_known)};
    has_memory =
        has_memory && solver.sides && solver.is_known && ARRAY_RESERVE(&solver.ready, 2 * blocks);
    if (has_memory)
        solve(&solver, graph, runs);
    free((void *)solver.ready.items);
    free(solver.is_known);
    free(solver.sides);
    return has_memory;
}
