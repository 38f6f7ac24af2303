/*
 * Counter placement by a maximum spanning tree, after Knuth, and Ball and Larus. What flows into a
 * node flows out again, so the counts of the edges in a spanning tree follow from those of the
 * others, its *chords*. The tree takes the heaviest edges, and only chords are counted.
 *
 * Only the edges that stand for a block counter are wanted. So nodes that the tree joins by other
 * edges become one *region*, and any other chord that stays in one region is not counted.
 *
 * vm/code/derived_counts.c has the protocol.
 */
#ifndef VM_FLOW_SPANNING_TREE_H
#define VM_FLOW_SPANNING_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_COUNTER UINT32_MAX
#define NO_CHORD UINT32_MAX

struct arc {
    uint32_t from, to;
    uint32_t counter; /* the block counter that it stands for, or NO_COUNTER */
};

struct weighted_arc {
    struct arc arc;
    double weight;   /* what counting it would cost; INFINITY if it cannot be, and has no counter */
    uint32_t chord;  /* the result: its number, or NO_CHORD */
    bool is_derived; /* likewise: it is in the tree */
};

/*
 * Its arcs join regions. Region 0 is the root, and a region's number is above its parent's.
 * Each instance has its *tallies*: one for each chord, and then one for each region.
 */
struct counter_tree {
    struct counter_tree *next; /* in its module */
    uint32_t first_tally;
    uint32_t chord_count, region_count;
    struct arc arcs[]; /* the chords; then, from region 1 on, between each region and its parent */
};

static inline uint32_t tree_tally_count(const struct counter_tree *tree)
{
    return tree->chord_count + tree->region_count;
}

/*
 * For a connected graph whose root is node 0. Writes each node's region. From malloc; NULL without
 * memory.
 */
struct counter_tree *spanning_tree_find(struct weighted_arc *arcs, uint32_t arc_count,
                                        uint32_t *regions, uint32_t node_count);

/*
 * Adds to the block counters what the tallies stand for, and zeroes those. A region's tally is how
 * many more frames have entered it than have left it by an arc.
 */
void spanning_tree_solve(const struct counter_tree *tree, uint64_t *tallies, uint64_t *counters);

#endif
