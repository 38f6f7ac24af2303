/* Waits for any number of pollables with one poll. */
#include "vm/wasi/preview2/pollable.h"

#include "probes/base/clock.h"
#include "vm/wasi/system_calls.h"

#include <sys/param.h>

struct wait_set {
    ARRAY(struct pollfd) wanted; /* by this round */
    ARRAY(struct pollfd) polled; /* after the last, with one item a descriptor, in their order */
    uint64_t deadline_ns;
    bool is_out_of_memory;
};

bool wait_for_descriptor(struct wait_set *set, int host, short events)
{
    if (!ARRAY_PUSH(&set->wanted, ((struct pollfd){.fd = host, .events = events})))
        set->is_out_of_memory = true;
    size_t at = PARTITION_POINT(i, set->polled.count, set->polled.items[i].fd < host);
    return at < set->polled.count && set->polled.items[at].fd == host &&
           set->polled.items[at].revents & (events | POLLERR | POLLHUP | POLLNVAL);
}

bool wait_for_time(struct wait_set *set, uint64_t deadline_ns)
{
    set->deadline_ns = MIN(set->deadline_ns, deadline_ns);
    return deadline_ns <= now_ns();
}

static int by_descriptor(const void *left, const void *right)
{
    return ASCENDING(((const struct pollfd *)left)->fd, ((const struct pollfd *)right)->fd);
}

/* A descriptor gets one slot however often it is named: poll takes no more than RLIMIT_NOFILE. */
static int wait_for_set(const tapvm_store *store, struct wait_set *set, uint64_t deadline_ns)
{
    if (set->is_out_of_memory || !ARRAY_RESERVE(&set->polled, set->wanted.count))
        return ENOMEM;
    ARRAY_SORT(&set->wanted, by_descriptor);
    struct pollfd *polled = set->polled.items;
    size_t count = 0;
    for (size_t i = 0; i < set->wanted.count; i++) {
        struct pollfd wanted = set->wanted.items[i];
        if (count && polled[count - 1].fd == wanted.fd)
            polled[count - 1].events = (short)(polled[count - 1].events | wanted.events);
        else
            polled[count++] = wanted;
    }
    set->polled.count = count;
    if (tapvm_store_is_interrupted(store))
        return EINTR;
    return poll_until(store, polled, count, deadline_ns);
}

bool pollable_run_in_background(struct wasi_guest *guest, struct pollable *pollable)
{
    for (size_t i = 0; i < guest->background.count; i++)
        if (guest->background.items[i] == pollable)
            return true;
    return ARRAY_PUSH(&guest->background, pollable_retain(pollable));
}

static void ask_background(struct wasi_guest *guest, struct wait_set *set)
{
    for (size_t i = guest->background.count; i-- > 0;) {
        struct pollable *pollable = guest->background.items[i];
        if (pollable->class->is_ready(pollable, set)) {
            ARRAY_REMOVE(&guest->background, i);
            pollable_release(pollable);
        }
    }
}

/* Returns whether any is ready. */
static bool ask_all(struct wasi_guest *guest, struct pollable *const *pollables, size_t count,
                    struct wait_set *set, bool *ready)
{
    set->wanted.count = 0;
    set->deadline_ns = NO_DEADLINE;
    ask_background(guest, set);
    bool is_any_ready = false;
    for (size_t i = 0; i < count; i++) {
        ready[i] = ready[i] || pollables[i]->class->is_ready(pollables[i], set);
        is_any_ready |= ready[i];
    }
    return is_any_ready;
}

int pollables_poll(struct wasi_guest *guest, struct pollable *const *pollables, size_t count,
                   bool blocks, bool *ready)
{
    memset(ready, 0, count * sizeof *ready);
    struct wait_set set = {0};
    bool is_over = ask_all(guest, pollables, count, &set, ready) || !blocks;
    /* Descriptors are polled even then, so that an expired timer cannot starve them. */
    bool must_poll = !is_over || set.wanted.count > 0;
    int error = 0;
    while (must_poll && !error) {
        error = wait_for_set(guest->store, &set, is_over ? 0 : set.deadline_ns);
        must_poll = !error && !ask_all(guest, pollables, count, &set, ready) && !is_over;
    }
    free(set.wanted.items);
    free(set.polled.items);
    return error;
}

int pollable_block(struct wasi_guest *guest, struct pollable *pollable)
{
    bool ready;
    return pollables_poll(guest, &pollable, 1, true, &ready);
}
