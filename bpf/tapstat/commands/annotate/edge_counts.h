/* How often control took each edge of a function, worked out from how often its blocks ran. */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_EDGE_COUNTS_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_EDGE_COUNTS_H

#include "probes/base/array.h"
#include "vm/flow/graph.h"

/* The two differ where a trap cut the block short. */
struct block_runs {
    uint64_t begun, finished;
};

struct counted_edge {
    uint32_t from, to;
    uint64_t count;
    bool is_threaded;
};

typedef ARRAY(struct counted_edge) edge_array;

/*
 * Appends the edges that were taken, one for each pair of blocks. Threaded ones go past the block
 * that they skip, and are taken out of its `runs`. False without memory.
 */
bool edges_count(const struct flow_graph *graph, struct block_runs *runs, edge_array *edges);

#endif
