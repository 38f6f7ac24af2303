/* poll_oneoff: waits for descriptors and clocks at once. */
#include "vm/wasi/preview1/functions.h"

#include "probes/base/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* Reading and writing on every descriptor, and as many clocks. */
#define MAX_SUBSCRIPTIONS (4 * WASI_MAX_DESCRIPTORS)

/* A checked copy of a subscription: the guest's own may lie where its events are written. */
struct wasi_wait {
    uint64_t userdata;
    uint64_t deadline_ns;               /* for a clock; monotonic */
    struct wasi_descriptor *descriptor; /* a reference, or NULL */
    uint32_t slot;                      /* of that, in `polled` */
    int error;
    uint8_t type;
};

/* Both have room for every subscription. */
struct plan {
    ARRAY(struct wasi_wait) waits;
    ARRAY(struct pollfd) polled;
    uint64_t deadline_ns;
};

static int plan_clock(const struct wasi_subscription *subscription, uint64_t start_ns,
                      struct wasi_wait *wait)
{
    clockid_t clock;
    if (wasi_host_clock(subscription->subject, &clock) != 0 ||
        subscription->flags & ~SUBSCRIPTION_ABSOLUTE_TIME)
        return EINVAL;
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)
        return ENOTSUP;
    uint64_t delay_ns = subscription->timeout_ns;
    if (subscription->flags & SUBSCRIPTION_ABSOLUTE_TIME) {
        struct timespec time;
        clock_gettime(clock, &time);
        uint64_t clock_ns = wasi_timestamp_of(time);
        delay_ns = delay_ns > clock_ns ? delay_ns - clock_ns : 0;
        /* Read after the guest's clock, so that the wait is never short. */
        start_ns = now_ns();
    }
    if (__builtin_add_overflow(start_ns, delay_ns, &wait->deadline_ns))
        wait->deadline_ns = NO_DEADLINE;
    return 0;
}

static short events_of(const struct wasi_wait *wait)
{
    return wait->type == EVENT_FD_READ ? POLLIN : POLLOUT;
}

/* A descriptor gets one slot however often it is named: poll takes no more than RLIMIT_NOFILE. */
static int plan_descriptor(tapvm_wasi *wasi, struct plan *plan, uint32_t number,
                           struct wasi_wait *wait)
{
    struct wasi_descriptor *descriptor = wait->descriptor =
        descriptors_get(&wasi->descriptors, number);
    if (!descriptor)
        return EBADF;
    if (!(descriptor->rights & RIGHT_POLL_FD_READWRITE))
        return ENOTCAPABLE;
    wait->slot = atomic_load_explicit(&descriptor->poll_slot, memory_order_relaxed);
    if (wait->slot >= plan->polled.count || plan->polled.items[wait->slot].fd != descriptor->host) {
        wait->slot = (uint32_t)plan->polled.count;
        atomic_store_explicit(&descriptor->poll_slot, wait->slot, memory_order_relaxed);
        plan->polled.items[plan->polled.count++] = (struct pollfd){.fd = descriptor->host};
    }
    struct pollfd *polled = &plan->polled.items[wait->slot];
    polled->events = (short)(polled->events | events_of(wait));
    return 0;
}

static struct wasi_subscription subscription_at(const struct wasi_call *call, const void *list,
                                                uint32_t index)
{
    if (!call->is_preview0)
        return ((const struct wasi_subscription *)list)[index];
    const struct preview0_subscription *old = (const struct preview0_subscription *)list + index;
    return (struct wasi_subscription){
        .userdata = old->userdata,
        .type = old->type,
        .subject = old->type == EVENT_CLOCK ? old->clock : old->descriptor,
        .timeout_ns = old->timeout_ns,
        .flags = old->flags,
    };
}

static int make_plan(struct wasi_call *call, const void *subscriptions, uint32_t count,
                     struct plan *plan)
{
    if (!ARRAY_RESERVE(&plan->waits, count) || !ARRAY_RESERVE(&plan->polled, count))
        return ENOMEM;
    uint64_t start_ns = now_ns();
    for (uint32_t i = 0; i < count; i++) {
        struct wasi_subscription subscription = subscription_at(call, subscriptions, i);
        struct wasi_wait *wait = &plan->waits.items[plan->waits.count++];
        *wait = (struct wasi_wait){.userdata = subscription.userdata,
                                   .deadline_ns = NO_DEADLINE,
                                   .type = subscription.type};
        if (wait->type == EVENT_CLOCK)
            wait->error = plan_clock(&subscription, start_ns, wait);
        else if (wait->type == EVENT_FD_READ || wait->type == EVENT_FD_WRITE)
            wait->error = plan_descriptor(call->wasi, plan, subscription.subject, wait);
        else
            return EINVAL;
        /* An error is an event, and one that is ready now. */
        if (wait->error)
            wait->deadline_ns = 0;
        if (wait->deadline_ns < plan->deadline_ns)
            plan->deadline_ns = wait->deadline_ns;
    }
    return 0;
}

/* Whether the wait is over, and if so its event. */
static bool collect(const struct plan *plan, const struct wasi_wait *wait, uint64_t now,
                    struct wasi_event *event)
{
    *event = (struct wasi_event){
        .userdata = wait->userdata, .error = wasi_errno_of(wait->error), .type = wait->type};
    if (wait->error || wait->type == EVENT_CLOCK)
        return wait->deadline_ns <= now;
    /* After POLLERR the guest learns the cause from its next read or write. */
    const struct pollfd *polled = &plan->polled.items[wait->slot];
    if (!(polled->revents & (events_of(wait) | POLLHUP | POLLERR | POLLNVAL)))
        return false;
    event->flags = polled->revents & POLLHUP ? EVENT_HANGUP : 0;
    int available = 0;
    if (wait->type == EVENT_FD_READ && ioctl(polled->fd, FIONREAD, &available) == 0 &&
        available > 0)
        event->available_bytes = (uint64_t)available;
    return true;
}

int wasi_poll_oneoff(struct wasi_call *call)
{
    uint32_t subscriptions_address = take_u32(call);
    uint32_t events_address = take_u32(call);
    uint32_t count = take_u32(call);
    if (count == 0 || count > MAX_SUBSCRIPTIONS)
        return EINVAL;
    size_t subscription_size =
        call->is_preview0 ? sizeof(struct preview0_subscription) : sizeof(struct wasi_subscription);
    const void *subscriptions = call_memory(call, subscriptions_address, count * subscription_size);
    struct wasi_event *events = call_memory(call, events_address, count * sizeof *events);
    guest_u32 *result = take_pointer(call, sizeof *result);

    struct plan plan = {.deadline_ns = NO_DEADLINE};
    int error = call->error ? call->error : make_plan(call, subscriptions, count, &plan);
    if (!error)
        error = poll_until(call->store, plan.polled.items, plan.polled.count, plan.deadline_ns);

    uint32_t ready = 0;
    uint64_t now = now_ns();
    for (size_t i = 0; i < plan.waits.count; i++) {
        struct wasi_event event;
        if (!error && collect(&plan, &plan.waits.items[i], now, &event))
            events[ready++] = event;
        descriptor_release(plan.waits.items[i].descriptor);
    }
    free(plan.waits.items);
    free(plan.polled.items);
    if (!error)
        *result = ready;
    return error;
}
