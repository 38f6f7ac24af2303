/* libbpf's ring buffer, with a bound on each visit. */
#include "bpf/tapstat/kernel/ring.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"

#include <bpf/libbpf.h>
#include <stdlib.h>
#include <unistd.h>

/* The loop has deadlines and signals to see to, and comes back for the rest. */
#define LONGEST_TURN_NS (50 * NS_PER_MS)
/* In CPU time, so that a slow reader of the output loses nothing. Real records take a tenth. */
#define FREE_CPU_NS (500 * NS_PER_MS)
#define MOST_CPU_NS_PER_BYTE 250
#define RECORDS_PER_CLOCK_READ 64
/*
 * Only a record that finds the ring empty wakes the reader, but that was measured to double what an
 * event costs the guest. So a reader that keeps up with a busy ring lets records gather first.
 */
#define GATHERING_US 500
#define LEAST_BYTES_TO_GATHER_IN (1 << 20)

struct ring {
    struct ring_buffer *buffer;
    struct watch watch;
    ring_reader *read;
    void *context;
    size_t size_bytes;
    uint64_t emptied_ns;

    struct drain {
        uint64_t deadline_ns;
        uint64_t *skipped; /* NULL when none may be */
        uint64_t start_cpu_ns;
        size_t records, read_bytes;
        bool is_skipping;
        tapvm_error *error;
    } drain;
};

/* A negative result stops libbpf after this record. */
static int take_record(void *context, void *record, size_t size)
{
    struct ring *ring = context;
    struct drain *drain = &ring->drain;
    if (drain->skipped && drain->is_skipping)
        ++*drain->skipped;
    else
        drain->error = ring->read(ring->context, record, size);
    drain->read_bytes += size + BPF_RINGBUF_HDR_SZ;
    if (drain->error || drain->read_bytes >= ring->size_bytes)
        return -1;
    if (++drain->records % RECORDS_PER_CLOCK_READ != 0)
        return 0;
    if (drain->skipped)
        drain->is_skipping |= thread_cpu_ns() - drain->start_cpu_ns >
                              FREE_CPU_NS + drain->read_bytes * MOST_CPU_NS_PER_BYTE;
    return now_ns() < drain->deadline_ns ? 0 : -1;
}

static tapvm_error *consume(struct ring *ring, struct drain drain)
{
    ring->drain = drain;
    ring_buffer__consume(ring->buffer);
    return ring->drain.error;
}

tapvm_error *ring_drain(struct ring *ring)
{
    return consume(ring, (struct drain){.deadline_ns = NO_DEADLINE});
}

tapvm_error *ring_drain_or_skip(struct ring *ring, uint64_t *skipped)
{
    struct drain drain = {.deadline_ns = NO_DEADLINE, .start_cpu_ns = thread_cpu_ns()};
    drain.skipped = skipped;
    return consume(ring, drain);
}

static tapvm_error *drain_when_ready(void *context)
{
    struct ring *ring = context;
    if (ring->size_bytes >= LEAST_BYTES_TO_GATHER_IN &&
        now_ns() - ring->emptied_ns < GATHERING_US * 1000)
        usleep(GATHERING_US);
    uint64_t deadline_ns = now_ns() + LONGEST_TURN_NS;
    tapvm_error *error = consume(ring, (struct drain){.deadline_ns = deadline_ns});
    uint64_t end_ns = now_ns();
    if (end_ns < deadline_ns && ring->drain.read_bytes < ring->size_bytes)
        ring->emptied_ns = end_ns;
    return error;
}

void ring_set_size(struct bpf_map *map, uint64_t bytes)
{
    uint32_t rounded = (uint32_t)getpagesize();
    while (rounded < bytes)
        rounded *= 2;
    bpf_map__set_max_entries(map, rounded);
}

tapvm_error *ring_open(struct loop *loop, const struct bpf_map *map, ring_reader *read,
                       void *context, struct ring **ring)
{
    struct ring *new = *ring = malloc(sizeof *new);
    if (!new)
        return error_out_of_memory();
    *new = (struct ring){.buffer = ring_buffer__new(bpf_map__fd(map), take_record, new, NULL),
                         .watch = {drain_when_ready, new},
                         .read = read,
                         .context = context,
                         .size_bytes = bpf_map__max_entries(map)};
    tapvm_error *error = new->buffer ? loop_watch(loop, bpf_map__fd(map), &new->watch)
                                     : error_from_errno("cannot map an eBPF ring buffer");
    if (error) {
        ring_free(new);
        *ring = NULL;
    }
    return error;
}

void ring_free(struct ring *ring)
{
    if (ring)
        ring_buffer__free(ring->buffer);
    free(ring);
}
