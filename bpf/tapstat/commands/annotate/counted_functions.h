/* The functions of one report of `annotate`, with the counts and samples that fell in each. */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_COUNTED_FUNCTIONS_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_COUNTED_FUNCTIONS_H

#include "bpf/programs/hist.h"
#include "bpf/tapstat/commands/annotate/annotation.h"
#include "bpf/tapstat/commands/profile/tree.h"
#include "bpf/tapstat/session/session.h"

struct pending_block {
    struct hist_key key;
    uint64_t count;
};

/* Start with `{.session = session}`. Whatever gives a bool is false without memory. */
struct counted_functions {
    struct session *session;
    struct set all, module_names;
    ARRAY(struct pending_block) pending; /* of modules that have no copy */
    struct set listed_by_name;
    uint64_t other;   /* instructions of modules that have no copy */
    uint64_t samples; /* in guest code or its host calls */
};

bool counted_functions_add_block(struct counted_functions *functions, const struct hist_key *key,
                                 uint64_t count);
/* Once the listings are up to date: the blocks that had no copy. */
bool counted_functions_add_listed(struct counted_functions *functions);
/* After the blocks. */
bool counted_functions_add_samples(struct counted_functions *functions, const struct tree *tree);
/* Adds those that never ran. */
bool counted_functions_add_idle(struct counted_functions *functions);

/* Names those that pass the filters, and puts them first in `all`, busiest first. */
bool counted_functions_select(struct counted_functions *functions, size_t *count);

void counted_functions_clear(struct counted_functions *functions);

#endif
