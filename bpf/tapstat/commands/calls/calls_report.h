/* The text and JSON of `tapstat calls` and `tapstat hostcalls`. */
#ifndef BPF_TAPSTAT_COMMANDS_CALLS_CALLS_REPORT_H
#define BPF_TAPSTAT_COMMANDS_CALLS_CALLS_REPORT_H

#include "bpf/programs/calls.h"
#include "bpf/tapstat/kernel/event_clock.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/rows.h"
#include "bpf/tapstat/values/value_groups.h"

struct calls_style {
    bool is_host;
    enum format format;
    struct calls_groups {
        bool process, thread, caller;
    } by;
    uint64_t top; /* 0 for all */
    struct value_plan values;
};

/* For a host call the key's name and module are the import's, and its id is the caller's. */
struct calls_row {
    struct row_key key;
    struct value_group group;
    struct log2_histogram latency;
    uint64_t by_error[UNNAMED_ERROR + 1]; /* calls; [0] had none */
};

/* Sorts the rows. */
tapvm_error *calls_write_rows(const struct calls_style *style, struct rows *rows,
                              const struct window *window, FILE *file);

/* What was captured of one call. */
struct call_values {
    const struct tapvm_usdt_capture *capture; /* NULL if nothing was */
    struct named_stack stack;
};

/* One call of a stream. The first gives NULL without memory. */
json_t *calls_call_json(const struct calls_style *style, const struct row_key *names,
                        const struct call *call, const struct call_values *values,
                        struct event_time end);
tapvm_error *calls_write_call(const struct calls_style *style, const struct row_key *names,
                              const struct call *call, const struct call_values *values,
                              struct event_time end, FILE *file);

#endif
