/*
 * A tree of calls by title alone, whatever the offset and tier, in which an inlined call is a node
 * too: what a flame graph draws.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_MERGED_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_MERGED_H

#include "bpf/tapstat/commands/profile/tree.h"

struct merged_node {
    struct merged_node *parent;
    const char *title;

    const struct profile_function *function; /* one with that title; NULL in the root */
    size_t depth;
    struct merged_node *first_child, *next_sibling; /* by title; none is without samples */
    size_t number;                                  /* its place in `nodes`, from 1 */
    uint64_t self, total;
    uint64_t compiled;  /* the part of `total` in which this frame was compiled code */
    uint64_t suspended; /* and that in which only a goroutine's stack had it */
};

struct merged {
    struct merged_node root;
    struct set nodes;
    bool lacks_inlined; /* past its limits */
};

/* Clear `nodes` afterwards, whatever the outcome. */
tapvm_error *merge_by_function(const struct tree *tree, struct merged *merged);

#endif
