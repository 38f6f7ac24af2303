/* The text and JSON of `tapstat memory`. */
#ifndef BPF_TAPSTAT_COMMANDS_MEMORY_MEMORY_REPORT_H
#define BPF_TAPSTAT_COMMANDS_MEMORY_MEMORY_REPORT_H

#include "bpf/tapstat/commands/memory/heap_report.h"
#include "bpf/tapstat/session/command.h"

struct module_row {
    struct row_key key; /* pid, id and module */
    struct module_size size;
};

struct growth_row {
    struct row_key key; /* of a wasm function; `caller` is the inlined one at fault, if any */
    struct growth_counts counts;

    /* The heaviest of its stacks, innermost first. The row (other) has none. */
    struct frame_name frames[TAPVM_USDT_MAX_FRAMES];
    size_t frame_count;
    size_t own_frame,
        own_level; /* this function's place in it, and in that frame's inlined calls */
    uint64_t stack_bytes;
};

/* A zeroed one is empty. */
struct memory_report {
    struct rows modules, growths;
    struct set names, inlined; /* what the frames point to */
    struct growth_counts total;
    struct heap_report heap;
};

/* Sorts the rows. Shows `top` functions, or all for 0. */
tapvm_error *memory_report_write(struct memory_report *report, enum format format, uint64_t top,
                                 const struct window *window, FILE *file);
void memory_report_clear(struct memory_report *report);

#endif
