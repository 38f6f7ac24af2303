/* Hardware breakpoints on one range of a process, in all its threads, present and future. */
#ifndef BPF_TAPSTAT_COMMANDS_WATCH_BREAKPOINTS_H
#define BPF_TAPSTAT_COMMANDS_WATCH_BREAKPOINTS_H

#include "bpf/tapstat/target/process.h"

struct watch_bpf;

struct breakpoints {
    uint64_t start; /* in the process */
    uint32_t bytes;
    ARRAY(int) events;
};

/* How many of the CPU's a range takes. */
uint32_t breakpoints_needed(uint64_t start, uint64_t bytes);

/* `range` comes back with each write. `mapped_bytes` from the start on can be read already. */
tapvm_error *breakpoints_set(struct breakpoints *breakpoints, const struct watch_bpf *bpf,
                             struct process *process, uint64_t range, uint32_t mapped_bytes);
/* Also after a failure. */
void breakpoints_clear(struct breakpoints *breakpoints, const struct watch_bpf *bpf, pid_t pid);

#endif
