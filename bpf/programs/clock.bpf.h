/* For programs that put times in their events: see bpf/tapstat/kernel/event_clock.h. */
#ifndef BPF_PROGRAMS_CLOCK_BPF_H
#define BPF_PROGRAMS_CLOCK_BPF_H

#include "bpf/programs/common.bpf.h"

/* Attached to nothing; tapstat runs it. */
SEC("syscall") int read_clock(__u64 *time_ns)
{
    *time_ns = bpf_ktime_get_ns();
    return 0;
}

#endif
