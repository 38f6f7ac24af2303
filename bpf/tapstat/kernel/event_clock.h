/*
 * Turns the times in eBPF programs' events into those that a report shows. The programs read the
 * host's monotonic clock, from which tapstat's own differs inside a time namespace.
 */
#ifndef BPF_TAPSTAT_KERNEL_EVENT_CLOCK_H
#define BPF_TAPSTAT_KERNEL_EVENT_CLOCK_H

#include "probes/base/clock.h"

#include <tapvm/base.h>

struct bpf_object;

struct event_clock {
    uint64_t start_ns;  /* the kernel's */
    uint64_t offset_ns; /* from the kernel's time to now_ns(); it wraps where that is behind */
};

struct event_time {
    uint64_t since_start_ns, unix_ns;
};

/* `object` is loaded but not attached. Does nothing unless it includes clock.bpf.h. */
tapvm_error *event_clock_start(struct event_clock *clock, const struct bpf_object *object);

static inline struct event_time event_clock_read(const struct event_clock *clock,
                                                 uint64_t kernel_ns)
{
    return (struct event_time){.since_start_ns = kernel_ns - clock->start_ns,
                               .unix_ns = unix_ns_at(kernel_ns + clock->offset_ns)};
}

#endif
