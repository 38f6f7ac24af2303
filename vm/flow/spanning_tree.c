/* Finds a maximum spanning tree by Kruskal's algorithm, and derives its counts from its chords. */
#include "vm/flow/spanning_tree.h"

#include <stdlib.h>

#include "probes/base/array.h"
#include "probes/base/lock_order.h"

struct node {
    uint32_t in_tree, in_region; /* two union-find forests */
    /* Of a region's representative. */
    uint32_t degree;
    uint32_t arcs; /* the exclusive or of its tree arcs' indices, which for a leaf is the one */
    uint32_t number;
};

static uint32_t tree_of(struct node *nodes, uint32_t node)
{
    while (nodes[node].in_tree != node)
        node = nodes[node].in_tree = nodes[nodes[node].in_tree].in_tree;
    return node;
}

static uint32_t region_of(struct node *nodes, uint32_t node)
{
    while (nodes[node].in_region != node)
        node = nodes[node].in_region = nodes[nodes[node].in_region].in_region;
    return node;
}

static int heavier_first(const void *left, const void *right)
{
    const struct weighted_arc *a = *(struct weighted_arc *const *)left;
    const struct weighted_arc *b = *(struct weighted_arc *const *)right;
    return ASCENDING(b->weight, a->weight) ?: ASCENDING(a, b);
}

static void span(struct weighted_arc **sorted, uint32_t count, struct node *nodes)
{
    qsort((void *)sorted, count, sizeof(*sorted), heavier_first);
    for (uint32_t i = 0; i < count; i++) {
        const struct arc *arc = &sorted[i]->arc;
        uint32_t from = tree_of(nodes, arc->from), to = tree_of(nodes, arc->to);
        sorted[i]->is_derived = from != to;
        nodes[to].in_tree = from;
        if (from != to && arc->counter == NO_COUNTER) {
            uint32_t joined = region_of(nodes, arc->to);
            nodes[joined].in_region = region_of(nodes, arc->from);
        }
    }
}

/* Numbers the chords, and gives the regions their arcs. */
static void join_regions(struct counter_tree *shape, struct weighted_arc *arcs, uint32_t count,
                         struct node *nodes)
{
    for (uint32_t i = 0; i < count; i++) {
        struct node *from = &nodes[region_of(nodes, arcs[i].arc.from)];
        struct node *to = &nodes[region_of(nodes, arcs[i].arc.to)];
        bool is_wanted = from != to || arcs[i].arc.counter != NO_COUNTER;
        arcs[i].chord = is_wanted && !arcs[i].is_derived ? shape->chord_count++ : NO_CHORD;
        if (from == to || !arcs[i].is_derived)
            continue;
        shape->region_count++;
        from->degree++;
        from->arcs ^= i;
        to->degree++;
        to->arcs ^= i;
    }
}

/* Plucks the leaves, and numbers them downwards. */
static void number_regions(struct counter_tree *tree, const struct weighted_arc *arcs,
                           struct node *nodes, uint32_t node_count)
{
    struct node *root = &nodes[region_of(nodes, 0)];
    uint32_t number = tree->region_count;
    for (uint32_t i = 0; i < node_count; i++) {
        for (struct node *leaf = &nodes[i], *parent; leaf != root && leaf->degree == 1;
             leaf = parent) {
            const struct arc *arc = &arcs[leaf->arcs].arc;
            parent = &nodes[region_of(nodes, arc->from)];
            if (parent == leaf)
                parent = &nodes[region_of(nodes, arc->to)];
            leaf->number = --number;
            tree->arcs[tree->chord_count + number - 1] = *arc;
            leaf->degree--;
            parent->degree--;
            parent->arcs ^= leaf->arcs;
        }
    }
    CHECK(number == 1);
}

static struct counter_tree *make_tree(struct weighted_arc *arcs, uint32_t arc_count,
                                      struct node *nodes, uint32_t *regions, uint32_t node_count)
{
    struct counter_tree shape = {.region_count = 1};
    join_regions(&shape, arcs, arc_count, nodes);
    uint32_t count = tree_tally_count(&shape) - 1;
    struct counter_tree *tree = calloc(1, sizeof(*tree) + count * sizeof(struct arc));
    if (!tree)
        return NULL;
    *tree = shape;
    number_regions(tree, arcs, nodes, node_count);
    for (uint32_t i = 0; i < arc_count; i++)
        if (arcs[i].chord != NO_CHORD)
            tree->arcs[arcs[i].chord] = arcs[i].arc;
    for (uint32_t i = 0; i < node_count; i++)
        regions[i] = nodes[region_of(nodes, i)].number;
    for (struct arc *arc = tree->arcs; arc < tree->arcs + count; arc++) {
        arc->from = regions[arc->from];
        arc->to = regions[arc->to];
    }
    return tree;
}

struct counter_tree *spanning_tree_find(struct weighted_arc *arcs, uint32_t arc_count,
                                        uint32_t *regions, uint32_t node_count)
{
    struct node *nodes = calloc(node_count, sizeof(*nodes));
    struct weighted_arc **sorted = calloc(arc_count + 1, sizeof(struct weighted_arc *));
    struct counter_tree *tree = NULL;
    if (nodes && sorted) {
        for (uint32_t i = 0; i < node_count; i++)
            nodes[i].in_tree = nodes[i].in_region = i;
        for (uint32_t i = 0; i < arc_count; i++)
            sorted[i] = &arcs[i];
        span(sorted, arc_count, nodes);
        tree = make_tree(arcs, arc_count, nodes, regions, node_count);
    }
    free(nodes);
    free((void *)sorted);
    return tree;
}

static void add_runs(uint64_t *counters, const struct arc *arc, uint64_t runs)
{
    CHECK((int64_t)runs >= 0);
    if (runs && arc->counter != NO_COUNTER)
        __atomic_store_n(&counters[arc->counter], counters[arc->counter] + runs, __ATOMIC_RELAXED);
}

/* A region's tally becomes what its subtree must have been given by the arc to its parent. */
void spanning_tree_solve(const struct counter_tree *tree, uint64_t *tallies, uint64_t *counters)
{
    uint64_t *owed = tallies + tree->chord_count;
    for (uint32_t i = 0; i < tree->chord_count; i++) {
        const struct arc *chord = &tree->arcs[i];
        add_runs(counters, chord, tallies[i]);
        owed[chord->from] += tallies[i];
        owed[chord->to] -= tallies[i];
        tallies[i] = 0;
    }
    for (uint32_t region = tree->region_count; --region;) {
        const struct arc *arc = &tree->arcs[tree->chord_count + region - 1];
        bool leads_in = arc->to == region;
        add_runs(counters, arc, leads_in ? owed[region] : -owed[region]);
        owed[leads_in ? arc->from : arc->to] += owed[region];
        owed[region] = 0;
    }
    owed[0] = 0;
}
