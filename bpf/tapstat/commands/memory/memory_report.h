/* The text and JSON of `tapstat memory`. */
#ifndef BPF_TAPSTAT_COMMANDS_MEMORY_MEMORY_REPORT_H
#define BPF_TAPSTAT_COMMANDS_MEMORY_MEMORY_REPORT_H

#include "bpf/programs/memory.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/rows.h"
#include "probes/base/set.h"

struct module_row {
    struct row_key key; /* pid, id and module */
    struct module_size size;
};

struct named_frame {
    const char *function, *file; /* in the report's `names`; the file is empty when unknown */
    const char *source_name;     /* likewise, or NULL */
    uint64_t function_id;
    uint32_t line, offset;
};

struct growth_row {
    struct row_key key; /* pid, id, name and module */
    struct growth_counts counts;

    /* The heaviest of its stacks, innermost first. The row (other) has none. */
    struct named_frame frames[TAPVM_USDT_MAX_FRAMES];
    size_t frame_count;
    size_t own_frame; /* this function's place in it */
    uint64_t stack_bytes;
};

/* A zeroed one is empty. */
struct memory_report {
    struct rows modules, growths;
    struct set names;
    struct growth_counts total;
};

/* Sorts the rows. Shows `top` functions, or all for 0. */
tapvm_error *memory_report_write(struct memory_report *report, enum format format, uint64_t top,
                                 const struct window *window, FILE *file);
void memory_report_clear(struct memory_report *report);

#endif
