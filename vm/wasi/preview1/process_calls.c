/* The functions that need no descriptor: arguments, environment, clocks and random bytes. */
#include "vm/wasi/preview1/functions.h"

#include <sched.h>
#include <string.h>

static int get_sizes(struct wasi_call *call, const struct wasi_strings *strings)
{
    guest_u32 *count = take_pointer(call, sizeof *count);
    guest_u32 *total_bytes = take_pointer(call, sizeof *total_bytes);
    if (call->error)
        return call->error;
    *count = (uint32_t)strings->list.count;
    *total_bytes = (uint32_t)strings->total_bytes;
    return 0;
}

static int get_strings(struct wasi_call *call, const struct wasi_strings *strings)
{
    guest_u32 *addresses = take_pointer(call, strings->list.count * sizeof *addresses);
    char *text = take_pointer(call, strings->total_bytes);
    if (call->error)
        return call->error;
    for (size_t i = 0; i < strings->list.count; i++) {
        addresses[i] = (uint32_t)((uint8_t *)text - call->memory);
        text = stpcpy(text, strings->list.items[i]) + 1;
    }
    return 0;
}

int wasi_args_sizes_get(struct wasi_call *call)
{
    return get_sizes(call, &call->wasi->arguments);
}

int wasi_args_get(struct wasi_call *call)
{
    return get_strings(call, &call->wasi->arguments);
}

int wasi_environ_sizes_get(struct wasi_call *call)
{
    return get_sizes(call, &call->wasi->variables);
}

int wasi_environ_get(struct wasi_call *call)
{
    return get_strings(call, &call->wasi->variables);
}

static int ask_clock(struct wasi_call *call, uint32_t id, int ask(clockid_t, struct timespec *))
{
    guest_u64 *result = take_pointer(call, sizeof *result);
    clockid_t clock;
    call_fail(call, wasi_host_clock(id, &clock));
    if (call->error)
        return call->error;
    struct timespec time;
    if (ask(clock, &time) != 0)
        return errno;
    *result = wasi_timestamp_of(time);
    return 0;
}

int wasi_clock_res_get(struct wasi_call *call)
{
    return ask_clock(call, take_u32(call), clock_getres);
}

int wasi_clock_time_get(struct wasi_call *call)
{
    uint32_t id = take_u32(call);
    take_u64(call); /* the precision that would do: the guest always gets the best */
    return ask_clock(call, id, clock_gettime);
}

int wasi_random_get(struct wasi_call *call)
{
    struct iovec buffer = take_buffer(call);
    return call->error ? call->error
                       : fill_with_random(call->store, buffer.iov_base, buffer.iov_len);
}

int wasi_sched_yield(struct wasi_call *call)
{
    (void)call;
    return errno_of(sched_yield());
}

/* WASI has withdrawn it, and a signal would hit the host. Old modules still import it. */
int wasi_proc_raise(struct wasi_call *call)
{
    (void)call;
    return ENOSYS;
}
