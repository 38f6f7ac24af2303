/* Counts the entries into a set of blocks, and takes the cycles within it apart one by one. */
#include "bpf/tapstat/commands/annotate/executions.h"

#include <sys/param.h>

/* Edges looked at in search of one function's cycles. Past that, a back edge is taken for one. */
#define MAX_SEARCH_STEPS (1 << 24)
#define NO_EDGE UINT32_MAX

struct node {
    uint32_t first_edge;
    uint32_t line;   /* the last that it belonged to */
    uint32_t search; /* the last that reached it */
    uint32_t via;    /* the edge by which that came */
};

struct execution_counter {
    const struct counted_edge *edges; /* by the block that they leave */
    uint64_t *left;                   /* of each edge, beside the cycles found so far */
    struct node *nodes;
    uint32_t *queue;
    uint32_t line, search;
    size_t steps;
};

static int compare_edges(const void *left, const void *right)
{
    const struct counted_edge *a = left, *b = right;
    return a->from != b->from ? ASCENDING(a->from, b->from) : ASCENDING(a->to, b->to);
}

struct execution_counter *execution_counter_new(edge_array *edges, uint32_t block_count)
{
    struct execution_counter *counter = malloc(sizeof *counter);
    if (!counter)
        return NULL;
    ARRAY_SORT(edges, compare_edges);
    *counter = (struct execution_counter){
        .edges = edges->items,
        .left = calloc(edges->count + 1, sizeof *counter->left),
        .nodes = calloc((size_t)block_count + 1, sizeof *counter->nodes),
        .queue = calloc((size_t)block_count + 1, sizeof *counter->queue),
    };
    if (!counter->left || !counter->nodes || !counter->queue) {
        execution_counter_free(counter);
        return NULL;
    }
    for (uint32_t block = 0, edge = 0; block <= block_count; block++) {
        counter->nodes[block].first_edge = edge;
        while (edge < edges->count && edges->items[edge].from == block)
            edge++;
    }
    return counter;
}

void execution_counter_free(struct execution_counter *counter)
{
    if (!counter)
        return;
    free(counter->left);
    free(counter->nodes);
    free(counter->queue);
    free(counter);
}

static uint32_t first_edge(const struct execution_counter *counter, uint32_t block)
{
    return counter->nodes[block].first_edge;
}

/* Breadth first, along the line's edges that have something left. */
static bool find_path(struct execution_counter *counter, uint32_t start, uint32_t goal)
{
    struct node *nodes = counter->nodes;
    nodes[start].search = ++counter->search;
    nodes[start].via = NO_EDGE;
    counter->queue[0] = start;
    for (size_t done = 0, count = 1; done < count; done++) {
        uint32_t block = counter->queue[done];
        if (block == goal)
            return true;
        for (uint32_t edge = first_edge(counter, block); edge < first_edge(counter, block + 1);
             edge++) {
            struct node *next = &nodes[counter->edges[edge].to];
            counter->steps++;
            if (!counter->left[edge] || next->search == counter->search)
                continue;
            next->search = counter->search;
            next->via = edge;
            counter->queue[count++] = counter->edges[edge].to;
        }
    }
    return false;
}

static uint32_t edge_before(const struct execution_counter *counter, uint32_t edge)
{
    return counter->nodes[counter->edges[edge].from].via;
}

static uint64_t take_cycles_through(struct execution_counter *counter, uint32_t back)
{
    uint64_t cycles = 0;
    while (counter->left[back]) {
        if (counter->steps > MAX_SEARCH_STEPS)
            return cycles + counter->left[back];
        if (!find_path(counter, counter->edges[back].to, counter->edges[back].from))
            break;
        uint64_t least = UINT64_MAX;
        for (uint32_t edge = back; edge != NO_EDGE; edge = edge_before(counter, edge))
            least = MIN(least, counter->left[edge]);
        for (uint32_t edge = back; edge != NO_EDGE; edge = edge_before(counter, edge))
            counter->left[edge] -= least;
        cycles += least;
    }
    return cycles;
}

uint64_t executions_of(struct execution_counter *counter, const struct line_block *blocks,
                       size_t count)
{
    counter->line++;
    uint64_t entries = 0, most = 0, within = 0, cycles = 0;
    for (size_t i = 0; i < count; i++) {
        counter->nodes[blocks[i].block].line = counter->line;
        entries += blocks[i].entries;
        most = MAX(most, blocks[i].entries);
    }
    for (size_t i = 0; i < count; i++) {
        for (uint32_t edge = first_edge(counter, blocks[i].block);
             edge < first_edge(counter, blocks[i].block + 1); edge++) {
            bool stays = counter->nodes[counter->edges[edge].to].line == counter->line;
            counter->left[edge] = stays ? counter->edges[edge].count : 0;
            within += counter->left[edge];
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (uint32_t edge = first_edge(counter, blocks[i].block);
             edge < first_edge(counter, blocks[i].block + 1); edge++) {
            if (counter->edges[edge].to <= blocks[i].block)
                cycles += take_cycles_through(counter, edge);
        }
    }
    /* No block runs twice in one execution. That matters only where the counts do not balance. */
    return MAX(most, entries - MIN(entries, within) + cycles);
}
