/*
 * Whatever a guest can wait for: a stream, a socket, a timer, a response. Each begins with a
 * `struct pollable`, and the guest's `pollable` resource is one more reference to it. So a guest
 * may drop the two in either order. Only the guest's thread uses one.
 */
#ifndef VM_WASI_PREVIEW2_POLLABLE_H
#define VM_WASI_PREVIEW2_POLLABLE_H

#include "vm/wasi/preview2/wasi_guest.h"

struct pollable;
/* What would end one wait. */
struct wait_set;

struct pollable_class {
    /*
     * Does what work it can without blocking. Before it returns false, it adds to `set` all that
     * could change the answer. It is asked again after each wake, whatever caused that.
     */
    bool (*is_ready)(struct pollable *pollable, struct wait_set *set);
    void (*free)(struct pollable *pollable); /* at the last release */
};

struct pollable {
    const struct pollable_class *class;
    uint32_t references; /* 1 when it is made */
};

static inline struct pollable *pollable_retain(struct pollable *pollable)
{
    pollable->references++;
    return pollable;
}

/* Accepts NULL. */
static inline void pollable_release(struct pollable *pollable)
{
    if (pollable && --pollable->references == 0)
        pollable->class->free(pollable);
}

/*
 * Wakes the wait when the host's descriptor has one of poll's `events`, an error or a hangup.
 * Returns whether this wait has already seen that, so that `is_ready` needs no system call.
 */
bool wait_for_descriptor(struct wait_set *set, int host, short events);
/* Wakes it at a time of the monotonic clock. Returns whether that has come. */
bool wait_for_time(struct wait_set *set, uint64_t deadline_ns);

/*
 * Sets `ready` for each, and if `blocks`, first waits until one is. Returns 0 or an error number,
 * which is EINTR if the guest's store was interrupted.
 */
int pollables_poll(struct wasi_guest *guest, struct pollable *const *pollables, size_t count,
                   bool blocks, bool *ready);
int pollable_block(struct wasi_guest *guest, struct pollable *pollable);

/*
 * Makes each of the guest's waits ask `pollable` too, until it is ready, and keeps it until then.
 * So work goes on while the guest waits for something else. False without memory.
 */
bool pollable_run_in_background(struct wasi_guest *guest, struct pollable *pollable);

#endif
