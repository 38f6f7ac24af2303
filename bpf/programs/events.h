/* Layouts that `tapstat events` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_EVENTS_H
#define BPF_PROGRAMS_EVENTS_H

#include "bpf/programs/captures.h"
#include "bpf/programs/common.h"

/* A capture follows it. */
struct guest_event {
    struct process_key process;
    __u64 time_ns;
    __u32 tag, thread;
};

struct guest_event_key {
    struct process_key process;
    __u64 tag;
    __u64 group; /* from capture_group_id */
};

struct guest_event_sum {
    __u64 count;
    struct capture_group group;
};

#endif
