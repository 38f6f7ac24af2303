/*
 * What WASI 0.2 keeps for one instance of a component. All else that changes is in the instance's
 * resources, and the context is only read, so any number of instances on any threads may share one
 * context. Making a guest takes no system call and no allocation.
 */
#ifndef VM_WASI_PREVIEW2_WASI_GUEST_H
#define VM_WASI_PREVIEW2_WASI_GUEST_H

#include "probes/command/address.h"
#include "vm/wasi/context.h"

/* No read takes more. */
#define MOST_READ_BYTES ((size_t)1 << 20)

struct resolved_name {
    const char *name; /* the policy's own copy */
    struct address address;
};

/* The rest starts as zero. Only the thread that runs the store uses it. */
struct wasi_guest {
    tapvm_wasi *wasi;
    const tapvm_store *store;  /* whose interrupt, with a signal, ends any wait */
    uint32_t most_descriptors; /* or 0 for WASI_MAX_DESCRIPTORS */

    uint32_t descriptor_count;                 /* the host's descriptors that it holds open */
    uint32_t field_list_count, transfer_count; /* of wasi:http */
    ARRAY(uint8_t) buffer;
    ARRAY(struct pollable *) background;             /* see pollable_run_in_background */
    ARRAY(struct resolved_name) resolved;            /* what its lookups of allowed names gave */
    ARRAY(const struct wasi_descriptor *) listeners; /* of the context, that it has bound */
};

static inline struct wasi_guest wasi_guest_of(tapvm_wasi *wasi, const tapvm_store *store)
{
    return (struct wasi_guest){.wasi = wasi, .store = store};
}

/* After the instance's resources have been dropped. */
void wasi_guest_end(struct wasi_guest *guest);

/* Whether it may open one more. Whoever does keeps `descriptor_count`. */
static inline bool wasi_guest_may_open(const struct wasi_guest *guest)
{
    return guest->descriptor_count < (guest->most_descriptors ?: WASI_MAX_DESCRIPTORS);
}

/* Room for one read, until the next. It cuts `*size` to MOST_READ_BYTES. NULL without memory. */
void *wasi_guest_buffer(struct wasi_guest *guest, uint64_t *size);

#endif
