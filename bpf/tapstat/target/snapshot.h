/* What each guest thread of one VM is doing at one moment, from the request `stacks`. */
#ifndef BPF_TAPSTAT_TARGET_SNAPSHOT_H
#define BPF_TAPSTAT_TARGET_SNAPSHOT_H

#include "bpf/tapstat/target/frame_names.h"

#include <tapvm/runtime.h>

struct thread_snapshot {
    uint32_t id;
    const char *state, *host_call, *import_module; /* printable */
    uint64_t age_ns;
    bool has_answered, is_truncated, is_go;
    uint64_t goroutine; /* the one that the frames belong to, or 0 */
    tapvm_address_wait wait;
    const char *variable;              /* at its address, or NULL: see waited_addresses.h */
    ARRAY(struct frame_name *) frames; /* innermost first; NULL where there was no room */
};

/* Start with `{.names = …}`, where its texts and frames are kept. */
struct snapshot {
    struct frame_names *names;
    bool asks_running; /* threads for their frames */

    ARRAY(struct thread_snapshot) threads;
    size_t frame_count;
    uint64_t unix_ns;
    json_int_t since; /* the VM's time at the first request */
};

/*
 * Replaces the threads, and leaves their names to be fetched. A running thread has frames if it
 * has answered since the first call.
 */
tapvm_error *snapshot_take(struct snapshot *snapshot, struct process *process);
void snapshot_free(struct snapshot *snapshot);

bool thread_is(const struct thread_snapshot *thread, const char *state);

#endif
