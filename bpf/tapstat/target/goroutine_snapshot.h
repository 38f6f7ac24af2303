/* All the goroutines of one thread at one moment, from the request `goroutines`. */
#ifndef BPF_TAPSTAT_TARGET_GOROUTINE_SNAPSHOT_H
#define BPF_TAPSTAT_TARGET_GOROUTINE_SNAPSHOT_H

#include "bpf/tapstat/target/frame_names.h"

/* Goroutines that differ only in their ids. */
struct alike_goroutines {
    const char *state; /* printable */
    bool is_system, is_current, is_truncated;
    struct frame_name *creator;        /* NULL if there is none */
    ARRAY(struct frame_name *) frames; /* innermost first; NULL where there was no room */
    ARRAY(uint64_t) ids;               /* rising; at least one */
};

/* Start with a zeroed one. */
struct goroutine_snapshot {
    bool has_answered;
    json_int_t since; /* the VM's time at the first request */

    ARRAY(struct alike_goroutines) groups; /* the program's own first, each part by lowest id */
    uint64_t count, frame_count;           /* in all groups */
    uint64_t left_out;                     /* at most; the VM counts the dead ones too */
    bool is_listed;                        /* or else it has only the one that runs */
    uint64_t pause_ns;                     /* of the guest */
};

/* Repeat it until the thread has answered. Leaves the frames' names to be fetched. */
tapvm_error *goroutine_snapshot_take(struct goroutine_snapshot *snapshot, struct process *process,
                                     uint32_t thread, struct frame_names *names);
/* Leaves it zeroed. */
void goroutine_snapshot_free(struct goroutine_snapshot *snapshot);

#endif
