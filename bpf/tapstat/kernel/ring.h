/* Reads an eBPF ring buffer from the event loop. */
#ifndef BPF_TAPSTAT_KERNEL_RING_H
#define BPF_TAPSTAT_KERNEL_RING_H

#include "bpf/tapstat/os/loop.h"

struct bpf_map;
struct ring;

/* The record is 8-byte aligned, and lasts for the call. */
typedef tapvm_error *ring_reader(void *context, const void *record, size_t size);

/* Before the map is loaded. Rounds up to what the kernel takes: a power of two, in pages. */
void ring_set_size(struct bpf_map *map, uint64_t bytes);

tapvm_error *ring_open(struct loop *loop, const struct bpf_map *map, ring_reader *read,
                       void *context, struct ring **ring);
/* Accepts NULL. */
void ring_free(struct ring *ring);

/* Reads all that is waiting now. It returns even if the writers never pause. */
tapvm_error *ring_drain(struct ring *ring);
/*
 * The same, for records whose cost is the target's choice: a small one can stand for a line of huge
 * names. Those that would take far longer than any real ones are skipped, and added to *skipped.
 */
tapvm_error *ring_drain_or_skip(struct ring *ring, uint64_t *skipped);

#endif
