/* The part of `tapstat memory` that is about garbage-collected heaps. */
#ifndef BPF_TAPSTAT_COMMANDS_MEMORY_HEAP_REPORT_H
#define BPF_TAPSTAT_COMMANDS_MEMORY_HEAP_REPORT_H

#include "bpf/programs/memory.h"
#include "bpf/tapstat/session/rows.h"
#include "bpf/tapstat/target/frame_names.h"

struct heap_row {
    struct row_key key; /* pid, id and module */
    struct heap_size size;
    struct collections collections;
};

struct allocation_row {
    struct row_key key; /* pid, module, the type as `name`, and any stack's hash as `id` */
    struct allocation_counts counts;
    struct frame_name frames[ALLOCATION_FRAMES];
    size_t frame_count;
};

/* A zeroed one is empty. */
struct heap_report {
    struct rows heaps, types, stacks;
    struct allocation_counts total;
};

void heap_report_sort(struct heap_report *report);
/* Nothing, where no guest has a heap. `top` limits the types and the stacks, unless it is 0. */
void heap_report_write(const struct heap_report *report, uint64_t top, FILE *file);
/* NULL without memory. */
json_t *heap_report_json(const struct heap_report *report, uint64_t top);
void heap_report_clear(struct heap_report *report);

#endif
