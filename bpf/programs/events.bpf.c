/* Streams the hits of the guest's tracepoints, or counts them. */
#include "bpf/programs/captures.bpf.h"

#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/events.h"

const volatile bool is_counting = false;

SUMS(counts, struct guest_event_key, struct guest_event_sum);

/* tapstat sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

static const struct guest_event_sum empty;

static __always_inline bool count(const struct guest_event *event, const void *detail,
                                  const struct tapvm_usdt_capture *capture)
{
    struct guest_event_key key = {event->process, event->tag, capture_group_id(detail, capture)};
    void *sums = current_sums(&counts);
    struct guest_event_sum *sum = sums ? bpf_map_lookup_elem(sums, &key) : NULL;
    if (sums && !sum) {
        sum = add_key(sums, &key, &empty);
        if (sum)
            capture_group_fill(&sum->group, detail, capture);
    }
    if (sum)
        __sync_fetch_and_add(&sum->count, 1);
    return sum;
}

PROBE(captured__tracepoint, __u64 tag, const void *detail)
{
    struct guest_event event = {.time_ns = bpf_ktime_get_ns(), .tag = tag};
    struct tapvm_usdt_capture capture;
    if (!probe_process(ctx, &event.process) || !capture_open(&event.process, detail, &capture))
        return 0;
    event.thread = current_thread();
    if (!(is_counting ? count(&event, detail, &capture)
                      : send_capture(&events, &event, sizeof event, detail, &capture)))
        count_lost();
    return 0;
}
