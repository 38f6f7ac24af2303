/*
 * What WASI 0.2 keeps for one instance of a component. All else that changes is in the instance's
 * resources, and the context is only read, so any number of instances on any threads may share one
 * context. Making a guest takes no system call and no allocation.
 */
#ifndef VM_WASI_PREVIEW2_WASI_GUEST_H
#define VM_WASI_PREVIEW2_WASI_GUEST_H

#include "vm/wasi/context.h"

/* The rest starts as zero. Only the thread that runs the store uses it. */
struct wasi_guest {
    tapvm_wasi *wasi;
    const tapvm_store *store; /* whose interrupt, with a signal, ends any wait */

    uint32_t descriptor_count;            /* files and sockets that it holds open */
    ARRAY(struct resolved_name) resolved; /* the addresses that its lookups have given */
};

/* After the instance's resources have been destroyed. */
void wasi_guest_end(struct wasi_guest *guest);

#endif
