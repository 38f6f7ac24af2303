/* Receives the names that eBPF programs copy with send_name(), through the ring or past it. */
#ifndef BPF_TAPSTAT_KERNEL_NAME_INBOX_H
#define BPF_TAPSTAT_KERNEL_NAME_INBOX_H

#include "bpf/programs/common.h"
#include "bpf/tapstat/kernel/ring.h"
#include "bpf/tapstat/kernel/sums.h"

struct bpf_object;

/* `text` is the target's own bytes, and lasts for the call. Above MAX_NAME_BYTES it was cut. */
typedef tapvm_error *name_reader(void *context, const struct name_key *key, const char *text,
                                 size_t size);

/* A zeroed one may be closed. An open one must not move. */
struct name_inbox {
    name_reader *read;
    void *context;
    struct ring *ring;
    struct sums parked;
    int counters_fd;
    uint64_t parked_count; /* as of the last time that they were taken */
};

/* `object` is loaded. From now on the loop passes names to `read`. */
tapvm_error *name_inbox_open(struct name_inbox *inbox, struct loop *loop,
                             const struct bpf_object *object, name_reader *read, void *context);
void name_inbox_close(struct name_inbox *inbox);

/* Reads every name that has been sent so far. */
tapvm_error *name_inbox_drain(struct name_inbox *inbox);

#endif
