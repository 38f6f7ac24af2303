/* libbpf's ring buffer, with a bound on each visit. */
#include "bpf/tapstat/ring.h"

#include "probes/support/error.h"

#include <bpf/libbpf.h>
#include <stdlib.h>
#include <unistd.h>

struct ring {
    struct ring_buffer *buffer;
    struct watch watch;
    ring_reader *read;
    void *context;
    size_t size_bytes;

    /* During a drain */
    size_t read_bytes;
    tapvm_error *error;
};

/* A negative result stops libbpf after this record. */
static int take_record(void *context, void *record, size_t size)
{
    struct ring *ring = context;
    ring->error = ring->read(ring->context, record, size);
    ring->read_bytes += size + BPF_RINGBUF_HDR_SZ;
    return ring->error || ring->read_bytes >= ring->size_bytes ? -1 : 0;
}

tapvm_error *ring_drain(struct ring *ring)
{
    ring->read_bytes = 0;
    ring->error = NULL;
    ring_buffer__consume(ring->buffer);
    return ring->error;
}

static tapvm_error *drain_when_ready(void *ring)
{
    return ring_drain(ring);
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
