/* Counts samples by the guest stack of whichever thread the clock interrupts. */
#ifndef BPF_PROGRAMS_SAMPLING_BPF_H
#define BPF_PROGRAMS_SAMPLING_BPF_H

#include "bpf/programs/stack_walk.bpf.h"

#define STACK_RING_BYTES (16 << 20)

/* Of the current thread. */
#ifndef IS_SAMPLED
#define IS_SAMPLED(process) true
#endif

/* The wall clock covers host calls and idle threads in another way. */
const volatile bool is_wall = false;

SUMS(samples, struct stack_key, __u64);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, STACK_RING_BYTES);
} stack_ring SEC(".maps");

static __always_inline bool is_covered_by_wall_clock(const struct stack_record *record)
{
    const char *name = record->thread_name;
    if (name[0])
        return bpf_strncmp(name, sizeof "tapvm-" - 1, "tapvm-") != 0;
    return record->frame_count > 0 && record->frames[0].id == FRAME_HOST;
}

/* Waking tapstat for each stack would cost more than the sample. It reads on a timer. */
static __always_inline bool send_stack(struct stack_record *record)
{
    __u64 size = record_bytes(record);
    bool is_filling = bpf_ringbuf_query(&stack_ring, BPF_RB_AVAIL_DATA) > STACK_RING_BYTES / 4;
    __u64 flags = is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    barrier_var(size);
    return size <= sizeof *record && send_event(&stack_ring, record, size, flags);
}

static __always_inline bool count_sample(struct stack_record *record)
{
    void *sums = current_sums(&samples);
    if (!sums)
        return false;
    __u64 *count = bpf_map_lookup_elem(sums, &record->key);
    if (count) {
        __sync_fetch_and_add(count, 1);
        return true;
    }
    __u64 one = 1;
    long result = bpf_map_update_elem(sums, &record->key, &one, BPF_NOEXIST);
    if (result != 0)
        return fail_for_update(result);
    if (send_stack(record))
        return true;
    bpf_map_delete_elem(sums, &record->key);
    return false;
}

SEC("perf_event")
int sample(struct bpf_perf_event_data *ctx)
{
    struct walk *walk = begin_walk(ctx);
    if (!walk || !IS_SAMPLED(&walk->record.key.process))
        return 0;
    struct stack_record *record = &walk->record;
    walk_stack(walk);
    if (is_wall && is_covered_by_wall_clock(record))
        return 0;

    /* With the thread in the hash, no two CPUs add one key at once. */
    const __u64 *header = (const __u64 *)record->thread_name;
    for (int i = 0; i < (offsetof(struct stack_record, frames) - sizeof record->key) / 8; i++)
        mix(record, header[i]);
    if (!count_sample(record))
        count_lost();
    return 0;
}

#endif
