/* What `tapstat calls` and `tapstat hostcalls` are made of. They differ in their probe and keys. */
#ifndef BPF_TAPSTAT_COMMANDS_CALLS_CALLS_COMMON_H
#define BPF_TAPSTAT_COMMANDS_CALLS_CALLS_COMMON_H

#include "bpf/tapstat/commands/calls/calls_report.h"
#include "bpf/tapstat/kernel/sums.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/report_filter.h"
#include "bpf/tapstat/session/session.h"

/* The state of either command. */
struct timing {
    struct timing_style style;
    uint64_t min_ns, ring_bytes;
    uint32_t max_keys;

    struct session *session;
    struct calls_bpf *bpf;
    struct sums latencies, spill;
    struct rows rows;
    struct event_clock clock;
    uint64_t written, taken_spill;
    struct losses losses;
    bool has_seen_a_call;
    struct sieve sieve; /* for host calls */
};

extern const struct command_option timing_options[];

/* The hooks. A command's `start` says in the style what it times, and then calls this one. */
tapvm_error *timing_start(struct session *session, struct timing *timing);
tapvm_error *timing_collect(struct session *session, void *state);
tapvm_error *timing_report(struct session *session, void *state, const struct window *window);
void timing_finish(void *state);

#endif
