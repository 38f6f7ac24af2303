/*
 * The guest's table of descriptors. Functions that return int return 0 or an error number.
 *
 * Any of the guest's threads may call them. A descriptor is counted, as the kernel counts a file:
 * a call that uses one keeps it open, without a lock, though another thread closes its number.
 */
#ifndef VM_WASI_DESCRIPTORS_H
#define VM_WASI_DESCRIPTORS_H

#include "probes/base/array.h"
#include "vm/wasi/rights.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#define WASI_MAX_DESCRIPTORS 65536

/* Numbers below this are only ever the standard descriptors, even while those are closed. */
#define FIRST_ORDINARY_DESCRIPTOR 3

struct wasi_descriptor {
    int host;    /* owned */
    mode_t mode; /* the S_IFMT bits */
    bool is_terminal;
    _Atomic uint16_t flags; /* the guest's view */
    bool shared;            /* with the embedder, so that none of the host's flags may change */
    /*
     * For standard error, where a write waits in spite of FDFLAG_NONBLOCK. Go sets that flag, and
     * then its runtime aborts at EAGAIN and drops what a short write leaves.
     */
    bool writes_whole;
    /*
     * A shared pipe or terminal, opened again with O_NONBLOCK for this guest alone; owned. It is 0
     * until the guest asks for that flag, and where the file cannot be opened again.
     */
    atomic_int reopened;
    _Atomic uint64_t rights;
    _Atomic uint64_t inherited_rights;
    char *preopened_as; /* owned; NULL unless the embedder added this directory */
    /*
     * Where the entry after cookie N + 1 starts. Cookies count entries, because the kernel's own
     * offsets do not fit in the 32 bits that a guest's telldir has.
     */
    ARRAY(off_t) entry_offsets;
    atomic_uint poll_slot; /* a hint, which poll_oneoff checks before use */
    atomic_uint references;
    pthread_mutex_t lock; /* for a listing, with `entry_offsets`, and for a change of flags */
};

/* A zeroed one is empty. */
struct wasi_descriptors {
    pthread_mutex_t lock;
    ARRAY(struct wasi_descriptor *) slots;
    size_t lowest_free; /* no ordinary slot below it is free */
};

/* One that is in no table. It takes what `descriptor` owns, even if it fails, with NULL. */
struct wasi_descriptor *descriptor_new(struct wasi_descriptor descriptor);

/* NULL unless open. The caller has a reference to release. */
struct wasi_descriptor *descriptors_get(struct wasi_descriptors *table, uint32_t number);
/* No number from this one on is open. */
uint32_t descriptors_end(struct wasi_descriptors *table);
/* Accepts NULL. */
void descriptor_release(struct wasi_descriptor *descriptor);

/*
 * Takes the lowest free number, before anything is opened that would be lost without one. Either a
 * put or a cancel must follow.
 */
int descriptors_reserve(struct wasi_descriptors *table, uint32_t *number);
void descriptors_cancel(struct wasi_descriptors *table, uint32_t number);

/* `number` is reserved, or standard. It takes what `descriptor` owns, even if it fails. */
int descriptors_put(struct wasi_descriptors *table, uint32_t number,
                    struct wasi_descriptor descriptor);
int descriptors_close(struct wasi_descriptors *table, uint32_t number);
int descriptors_move(struct wasi_descriptors *table, uint32_t from, uint32_t to);
void descriptors_free(struct wasi_descriptors *table);

/* Sets `mode` from `host`, and drops the rights that do not apply. Closes `host` if it fails. */
int descriptor_classify(struct wasi_descriptor *descriptor);

/* Changes FDFLAG_APPEND and FDFLAG_NONBLOCK. As with F_SETFL, the others stay as they are. */
int descriptor_set_flags(struct wasi_descriptor *descriptor, uint32_t flags);

#endif
