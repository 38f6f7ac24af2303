/* Links the blocks of a function's graph into chains. */
#include "vm/flow/chains.h"

#include <stdlib.h>
#include <sys/param.h>

#include "vm/flow/shortcuts.h"

/* Of the blocks from a block's `opening` up to the one before it. */
struct region {
    uint32_t farthest; /* successor; NO_BLOCK if one has an edge that no chain may follow */
    uint32_t choice;   /* the first reachable one that chooses a path, outside any inner rejoin */
};

/* A frame may leave at a safepoint, and shortcuts reach a dispatch's successors without it. */
static bool may_follow(const struct chains *chains, const struct flow_edge *edge)
{
    return (edge->kind == EDGE_FALLTHROUGH || edge->kind == EDGE_FORWARD) &&
           !chains->blocks[edge->from].is_dispatch;
}

/*
 * Where control leaves a region only for the block after it, that block is a rejoin: the region's
 * first choice dominates it, and it post-dominates that choice, so both run equally often. Returns
 * the choice, or NO_BLOCK. Inner regions are stepped over whole, which keeps the cost linear.
 */
static uint32_t find_split(const struct flow_graph *graph, const struct chains *chains,
                           struct region *regions, uint32_t block)
{
    const struct basic_block *before = &graph->blocks[block - 1];
    bool chooses = before->edge_count > 1 || before->last->instruction.opcode == OP_BR_TABLE;
    struct region region = {.choice =
                                chooses && before->predecessor != NO_BLOCK ? block - 1 : NO_BLOCK};
    for (uint32_t i = 0; i < before->edge_count; i++) {
        const struct flow_edge *edge = &before->edges[i];
        region.farthest = MAX(region.farthest, may_follow(chains, edge) ? edge->to : NO_BLOCK);
    }
    for (uint32_t inner = block - 1; inner > graph->blocks[block].opening;
         inner = graph->blocks[inner].opening) {
        region.farthest = MAX(region.farthest, regions[inner].farthest);
        if (regions[inner].farthest > inner)
            region.choice = MIN(region.choice, regions[inner].choice);
    }
    regions[block] = region;
    return region.farthest <= block ? region.choice : NO_BLOCK;
}

static void link_blocks(const struct flow_graph *graph, struct chains *chains,
                        struct region *regions)
{
    struct chain_block *blocks = chains->blocks;
    for (uint32_t i = 0; i < graph->block_count; i++) {
        const struct basic_block *block = &graph->blocks[i];
        blocks[i].last_offset = block->last->instruction.offset;
        if (block->edge_count && block->edges->kind == EDGE_THREADED)
            blocks[block->skipped].is_dispatch = true;
    }
    blocks[0].split = NO_BLOCK;
    for (uint32_t i = 1; i < graph->block_count; i++) {
        chains->links[i] = find_split(graph, chains, regions, i);
        if (chains->links[i] != NO_BLOCK)
            blocks[chains->links[i]].splits = blocks[chains->links[i]].is_continued = true;
    }
    for (uint32_t i = 1; i < graph->block_count; i++) {
        if (chains->links[i] != NO_BLOCK) {
            blocks[i].split = blocks[chains->links[i]].split;
            continue;
        }
        blocks[i].split = blocks[i - 1].splits ? i - 1 : blocks[i - 1].split;
        chains->links[i] = i;
    }
    for (uint32_t from = 0; from < graph->block_count; from++)
        for (uint32_t i = 0; i < graph->blocks[from].edge_count && !blocks[from].splits; i++) {
            const struct flow_edge *edge = &graph->blocks[from].edges[i];
            if (may_follow(chains, edge) && graph->blocks[edge->to].predecessor == from &&
                chains->links[edge->to] == edge->to) {
                chains->links[edge->to] = from;
                blocks[from].is_continued = true;
            }
        }
}

static struct chains *make_chains(struct flow_graph *graph)
{
    uint32_t count = graph->block_count;
    struct chains *chains =
        calloc(1, sizeof(*chains) + count * (sizeof(uint32_t) + sizeof(struct chain_block)));
    struct region *regions = malloc(count * sizeof(*regions));
    if (!chains || !regions) {
        free(chains);
        free(regions);
        return NULL;
    }
    chains->first_counter = graph->steps->counter;
    chains->block_count = count;
    chains->blocks = (struct chain_block *)&chains->links[count];
    find_shortcuts(graph);
    link_blocks(graph, chains, regions);
    free(regions);
    return chains;
}

struct chains *chains_find(const struct wasm_module *wasm, uint32_t function)
{
    struct flow_graph graph;
    struct chains *chains = flow_graph_build(wasm, function, &graph) ? make_chains(&graph) : NULL;
    flow_graph_free(&graph);
    return chains;
}

static uint32_t block_at(const struct chains *chains, uint32_t offset)
{
    uint32_t low = 0;
    for (uint32_t high = chains->block_count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (chains->blocks[middle].last_offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void chains_settle(const struct chains *chains, uint32_t offset, uint64_t *counters)
{
    counters += chains->first_counter;
    uint32_t block = block_at(chains, offset);
    if (chains->links[block] != block)
        __atomic_fetch_add(&counters[chains->links[block]], 1, __ATOMIC_RELAXED);
    while ((block = chains->blocks[block].split) != NO_BLOCK)
        __atomic_fetch_add(&counters[block], 1, __ATOMIC_RELAXED);
}
