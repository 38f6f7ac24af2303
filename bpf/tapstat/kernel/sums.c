/* The two hash maps behind a SUMS() map. */
#include "bpf/tapstat/kernel/sums.h"

#include "probes/base/error.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define KEYS_PER_READ 4096

/* The kernel returns from this only when no running program still holds the map it replaced. */
static tapvm_error *publish_current(const struct sums *sums)
{
    uint32_t slot = 0;
    if (bpf_map_update_elem(sums->outer_fd, &slot, &sums->current_fd, BPF_ANY) < 0)
        return error_from_errno("cannot switch the eBPF maps");
    return NULL;
}

tapvm_error *sums_open(struct sums *sums, const struct bpf_map *map, uint32_t key_size,
                       uint32_t value_size, uint32_t max_keys)
{
    *sums = (struct sums){.is_open = true,
                          .outer_fd = bpf_map__fd(map),
                          .current_fd = -1,
                          .spare_fd = -1,
                          .key_size = key_size,
                          .value_size = value_size};
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    int *fds[] = {&sums->current_fd, &sums->spare_fd};
    for (size_t i = 0; i < 2; i++) {
        *fds[i] = bpf_map_create(BPF_MAP_TYPE_HASH, bpf_map__name(map), key_size, value_size,
                                 max_keys, &options);
        if (*fds[i] < 0)
            return error_from_errno("cannot make an eBPF map of %u keys", max_keys);
    }
    return publish_current(sums);
}

void sums_close(struct sums *sums)
{
    if (sums->is_open && sums->current_fd >= 0)
        close(sums->current_fd);
    if (sums->is_open && sums->spare_fd >= 0)
        close(sums->spare_fd);
    sums->is_open = false;
}

static tapvm_error *empty_spare(const struct sums *sums, char *keys, char *values,
                                sums_visitor *visit, void *context)
{
    uint32_t position = 0;
    for (bool is_last = false; !is_last;) {
        uint32_t count = KEYS_PER_READ;
        int result = bpf_map_lookup_and_delete_batch(sums->spare_fd, &position, &position, keys,
                                                     values, &count, NULL);
        is_last = result == -ENOENT;
        if (result < 0 && !is_last)
            return error_from_errno("cannot read an eBPF map");
        for (size_t i = 0; i < count; i++) {
            tapvm_error *error =
                visit(context, keys + i * sums->key_size, values + i * sums->value_size);
            if (error)
                return error;
        }
    }
    return NULL;
}

tapvm_error *sums_take(struct sums *sums, sums_visitor *visit, void *context)
{
    int full_fd = sums->current_fd;
    sums->current_fd = sums->spare_fd;
    sums->spare_fd = full_fd;
    tapvm_error *error = publish_current(sums);
    if (error)
        return error;

    char *keys = calloc(KEYS_PER_READ, sums->key_size);
    char *values = calloc(KEYS_PER_READ, sums->value_size);
    error =
        keys && values ? empty_spare(sums, keys, values, visit, context) : error_out_of_memory();
    free(keys);
    free(values);
    return error;
}
