/* For programs on the selected__* probes, which also get the hits of other tracers' selections. */
#ifndef BPF_PROGRAMS_SELECTION_BPF_H
#define BPF_PROGRAMS_SELECTION_BPF_H

#include "bpf/programs/common.bpf.h"

/* By pid, the bit that tapstat's selection has in that process. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 16);
    __type(key, __u32);
    __type(value, __u64);
} selection_masks SEC(".maps");

static __always_inline bool is_selected(const struct process_key *process, __u64 mask)
{
    const __u64 *own = bpf_map_lookup_elem(&selection_masks, &process->pid);
    return own && (*own & mask);
}

#ifdef COUNTS_DROPPED_CALLS
__u64 dropped_by_vm;

/* It has no mask, so the call may be one that another tracer selected. */
PROBE(function__dropped, const char *name)
{
    struct process_key process;
    if (!probe_process(ctx, &process))
        return 0;
    __sync_fetch_and_add(&dropped_by_vm, 1);
    count_lost();
    return 0;
}
#endif

#ifndef HAS_OWN_MODULE_LOAD
/* With --binary and --all, a VM may start to run, or even end, before a scan has found it. */
PROBE(module__load, const char *module)
{
    struct process_key process;
    if (probe_process(ctx, &process) && !is_selected(&process, ~0ULL))
        __sync_fetch_and_add(&core_counters.unselected_loads, 1);
    return 0;
}
#endif

#endif
