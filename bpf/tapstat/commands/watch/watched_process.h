/* Keeps the breakpoints of one process on the instances that it has now. */
#ifndef BPF_TAPSTAT_COMMANDS_WATCH_WATCHED_PROCESS_H
#define BPF_TAPSTAT_COMMANDS_WATCH_WATCHED_PROCESS_H

#include "bpf/programs/watch.h"
#include "bpf/tapstat/commands/profile/target.h"
#include "bpf/tapstat/commands/watch/breakpoints.h"
#include "bpf/tapstat/commands/watch/watch_subject.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/session.h"

/* One subject in one memory. It is in use while its breakpoints have a start. */
struct watched_range {
    uint64_t number; /* never used again */
    const struct subject *subject;
    struct guest_range guest;
    struct breakpoints breakpoints;
};

struct watching {
    struct session *session;
    struct watch_bpf *bpf;
    subject_array subjects;
    struct memory_choice memory;
    uint64_t range_count;
};

struct watched_process {
    struct watching *watching;
    struct target *target;
    struct watched_range ranges[MAX_BREAKPOINTS];
    bool has_warned;
};

/* An error says why some instance is not watched. The others are. */
tapvm_error *watched_process_update(struct watched_process *watched);
void watched_process_clear(struct watched_process *watched);

/* NULL if it has gone. */
const struct watched_range *watched_process_range(const struct watched_process *watched,
                                                  uint64_t number);

#endif
