/* The rows of a timeline, on each of which spans nest. */
#ifndef BPF_TAPSTAT_COMMANDS_TIMELINE_TRACKS_H
#define BPF_TAPSTAT_COMMANDS_TIMELINE_TRACKS_H

#include "bpf/programs/common.h"
#include "probes/base/array.h"

#include <stdint.h>

struct span {
    uint64_t start_ns, end_ns;
};

/* A thread, or one goroutine on it. */
struct track {
    struct track_key {
        struct process_key process;
        uint64_t thread, goroutine;
    } key;
    uint32_t tid;                 /* in the trace */
    ARRAY(struct span) outermost; /* the spans that none holds yet, in order */
};

/*
 * Places a span, which comes after all that it holds, and gives its start. The VM has measured its
 * duration, but the kernel took `seen_ns` a little after its end. `entered_ns` is the VM's clock
 * near its start, or 0. False without memory.
 */
bool track_place(struct track *track, uint64_t seen_ns, uint64_t duration_ns, uint64_t entered_ns,
                 uint64_t *start_ns);

#endif
