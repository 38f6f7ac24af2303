/* A tree of calls by function alone, whatever the offset and tier: what a flame graph draws. */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_MERGED_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_MERGED_H

#include "bpf/tapstat/commands/profile/tree.h"

struct merged_node {
    struct merged_node *parent;
    const struct profile_function *function; /* NULL in the root */

    struct merged_node *first_child, *next_sibling; /* by title; none is without samples */
    size_t number;                                  /* its place in `nodes`, from 1 */
    uint64_t self, total;
    uint64_t compiled; /* the part of `total` in which this frame was compiled code */
};

struct merged {
    struct merged_node root;
    struct set nodes;
};

/* Clear `nodes` afterwards, whatever the outcome. */
tapvm_error *merge_by_function(const struct tree *tree, struct merged *merged);

#endif
