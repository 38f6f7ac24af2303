/*
 * Reads and resets a map declared with SUMS() while the eBPF program goes on adding to it. The
 * program adds to one of two hash maps; taking the sums switches it to the other.
 */
#ifndef BPF_TAPSTAT_KERNEL_SUMS_H
#define BPF_TAPSTAT_KERNEL_SUMS_H

#include <tapvm/base.h>

struct bpf_map;

/* A zeroed one may be closed. */
struct sums {
    bool is_open;
    int outer_fd;
    int current_fd, spare_fd;
    uint32_t key_size, value_size;
};

/* The key and the value are aligned for any member, and last for the call. */
typedef tapvm_error *sums_visitor(void *context, const void *key, const void *value);

/* `map` is loaded already. */
tapvm_error *sums_open(struct sums *sums, const struct bpf_map *map, uint32_t key_size,
                       uint32_t value_size, uint32_t max_keys);
void sums_close(struct sums *sums);

/* Visits and removes all that was added since the last call. Every addition is taken once. */
tapvm_error *sums_take(struct sums *sums, sums_visitor *visit, void *context);

#endif
