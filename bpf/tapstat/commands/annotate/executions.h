/*
 * A line's executions, as gcov defines them: how often control entered the blocks that have code of
 * that line from other blocks, plus the cycles that stayed among them.
 */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_EXECUTIONS_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_EXECUTIONS_H

#include "bpf/tapstat/commands/annotate/edge_counts.h"

/* A block that has code of the line. */
struct line_block {
    uint32_t block;
    uint64_t entries; /* of the block, less those that a trap ended before that code */
};

struct execution_counter;

/* For the lines of one function. It reorders the edges, and keeps them. NULL without memory. */
struct execution_counter *execution_counter_new(edge_array *edges, uint32_t block_count);
void execution_counter_free(struct execution_counter *counter);

/* Each block comes once. */
uint64_t executions_of(struct execution_counter *counter, const struct line_block *blocks,
                       size_t count);

#endif
