/*
 * Runs an eBPF program on each CPU's clock. Unlike an event on a pid, that reaches every thread,
 * whenever it started and however briefly it lives. The program picks its processes.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_CLOCKS_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_CLOCKS_H

#include "probes/base/array.h"

#include <tapvm/base.h>

struct bpf_program;

/* A zeroed one is stopped. */
struct clocks {
    ARRAY(struct bpf_link *) links;
};

/* Stop them whatever the outcome. */
tapvm_error *clocks_start(struct clocks *clocks, const struct bpf_program *program, uint32_t hz);
void clocks_stop(struct clocks *clocks);

#endif
