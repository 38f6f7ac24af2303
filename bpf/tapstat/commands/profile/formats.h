/* The forms in which a profile is written. The tree has been through tree_prepare. */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_FORMATS_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_FORMATS_H

#include "bpf/tapstat/commands/profile/tree.h"

#include <stdio.h>

struct profile_report {
    struct tree *tree;
    struct tree_totals totals;
    uint64_t lost, duration_ns;
    uint64_t unix_ns; /* of its end */
    uint32_t hz;
    bool is_wall;
    size_t group_count; /* the labels that start each stack */
    uint64_t top;       /* rows of a table; 0 for all */
    char summary[320];  /* those figures in a sentence, from profile_summarise */
    uint64_t left_out; /* samples; set by a writer that had to cut the report to MAX_REPORT_BYTES */
};

void profile_summarise(struct profile_report *report);

typedef tapvm_error *profile_writer(struct profile_report *report, FILE *file);
profile_writer write_folded, write_table, write_json, write_flame_graph, write_pprof;

/* Without style and script, for a page that has its own copies. The limit is 128 KiB or more. */
tapvm_error *write_bare_flame_graph(struct profile_report *report, uint64_t most_bytes, FILE *file);

#endif
