/*
 * Fills a tree with samples. The kernel counts them by stack, and sends each new stack through a
 * ring; its addresses are resolved on a timer, while the code that they point into still exists.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_SAMPLER_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_SAMPLER_H

#include "bpf/programs/hist.h"
#include "bpf/tapstat/commands/profile/target.h"
#include "bpf/tapstat/session/session.h"

/* Not a round number, which would keep step with a guest's own timers. */
#define DEFAULT_HZ 99

/* Between two collections. */
#define MAX_STACKS (1 << 18)

struct sampler_options {
    uint32_t hz;
    bool is_wall;
    struct stack_start start;
    struct hist_needs block_needs; /* with `blocks`, its programs also fill the map "counts" */
};

/* An option_reader for `hz`. */
tapvm_error *option_hz(const char *text, void *hz);

struct sampler;

/* Free *made whatever the outcome. */
tapvm_error *sampler_open(struct session *session, const struct sampler_options *options,
                          struct tree *tree, struct sampler **made);
/* The same, for a session that has loaded programs of its own, with sampling.bpf.h among them. */
tapvm_error *sampler_start(struct session *session, const struct sampler_options *options,
                           struct tree *tree, struct sampler **made);
/* Before such programs are loaded, if there is to be no sampler. */
void sampler_leave_out(struct bpf_object *object);
void sampler_free(struct sampler *sampler);

/* For the session's hooks `arrive`, `leave` and `collect`. */
tapvm_error *sampler_add(struct sampler *sampler, struct process *process);
void sampler_remove(struct sampler *sampler, struct process *process);
tapvm_error *sampler_collect(struct sampler *sampler);

/* The eBPF program's count of instructions that found no key in "counts". */
const __u64 *sampler_spilled(const struct sampler *sampler);

/* Before a report: completes the tree, and warns of a label in the groups that no stack had. */
void sampler_end_interval(struct sampler *sampler);
/* After a report: empties the tree of its samples, and of all else if it is short of room. */
void sampler_begin_interval(struct sampler *sampler);

#endif
