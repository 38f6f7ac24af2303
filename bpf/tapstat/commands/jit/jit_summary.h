/* The report of `tapstat jit --summary`: counts of events and their reasons, and histograms. */
#ifndef BPF_TAPSTAT_COMMANDS_JIT_JIT_SUMMARY_H
#define BPF_TAPSTAT_COMMANDS_JIT_JIT_SUMMARY_H

#include "bpf/programs/jit.h"
#include "bpf/tapstat/kernel/log2_histogram.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/rows.h"

/* A zeroed one is empty. */
struct jit_summary {
    uint64_t events[JIT_EVENT_COUNT];
    struct log2_histogram histograms[JIT_MEASURE_COUNT];
    struct rows reasons;
};

/* `reason` is printable, and empty for an event that has none. */
tapvm_error *jit_summary_count(struct jit_summary *summary, enum jit_event event,
                               const char *reason, uint64_t count);

tapvm_error *jit_summary_write(struct jit_summary *summary, const struct window *window,
                               enum format format, FILE *file);

void jit_summary_clear(struct jit_summary *summary);

#endif
