/* wasi:clocks. */
#include "vm/wasi/preview2/interfaces.h"

#include "probes/base/clock.h"
#include "vm/wasi/system_calls.h"

struct timer {
    struct pollable pollable;
    uint64_t deadline_ns;
};

static bool timer_is_ready(struct pollable *pollable, struct wait_set *set)
{
    return wait_for_time(set, ((struct timer *)pollable)->deadline_ns);
}

static void timer_free(struct pollable *pollable)
{
    free(pollable);
}

static tapvm_error *return_timer(struct component_call *call, uint64_t deadline_ns)
{
    static const struct pollable_class class = {.is_ready = timer_is_ready, .free = timer_free};
    struct timer *timer = malloc(sizeof *timer);
    if (timer)
        *timer = (struct timer){.pollable = {.class = &class, .references = 1},
                                .deadline_ns = deadline_ns};
    return return_object(call, timer);
}

static tapvm_error *subscribe_instant(struct component_call *call, const struct wit_value *in)
{
    return return_timer(call, in[0].number);
}

static tapvm_error *subscribe_duration(struct component_call *call, const struct wit_value *in)
{
    uint64_t deadline_ns;
    bool is_never = __builtin_add_overflow(now_ns(), in[0].number, &deadline_ns);
    return return_timer(call, is_never ? NO_DEADLINE : deadline_ns);
}

static uint64_t resolution_ns(clockid_t clock)
{
    struct timespec resolution;
    clock_getres(clock, &resolution);
    return ns_from_timespec(resolution);
}

static tapvm_error *monotonic_now(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return call_return(call, WIT_NUMBER(now_ns()));
}

static tapvm_error *monotonic_resolution(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return call_return(call, WIT_NUMBER(resolution_ns(CLOCK_MONOTONIC)));
}

const struct host_interface wasi_monotonic_clock_interface = {
    .name = "wasi:clocks/monotonic-clock@0.2",
    .types = "type instant = u64; type duration = u64;",
    .methods = HOST_METHODS({"now", "-> instant", monotonic_now},
                            {"resolution", "-> duration", monotonic_resolution},
                            {"subscribe-instant", "instant -> pollable", subscribe_instant},
                            {"subscribe-duration", "duration -> pollable", subscribe_duration}),
};

static tapvm_error *return_datetime(struct component_call *call, uint64_t ns)
{
    return call_return(call, WIT_RECORD(WIT_NUMBER(ns / NS_PER_S), WIT_NUMBER(ns % NS_PER_S)));
}

static tapvm_error *wall_now(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return return_datetime(call, unix_now_ns());
}

static tapvm_error *wall_resolution(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return return_datetime(call, resolution_ns(CLOCK_REALTIME));
}

const struct host_interface wasi_wall_clock_interface = {
    .name = "wasi:clocks/wall-clock@0.2",
    .types = "record datetime { seconds: u64, nanoseconds: u32 }",
    .methods = HOST_METHODS({"now", "-> datetime", wall_now},
                            {"resolution", "-> datetime", wall_resolution}),
};

/* Nothing grants a guest the host's zone, and for that case the specification prescribes UTC. */
static tapvm_error *zone_display(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return call_return(call, WIT_RECORD(WIT_NUMBER(0), wit_string("UTC"), WIT_NUMBER(false)));
}

static tapvm_error *zone_offset(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return call_return(call, WIT_NUMBER(0));
}

const struct host_interface wasi_timezone_interface = {
    .name = "wasi:clocks/timezone@0.2",
    .types =
        "record timezone-display { utc-offset: s32, name: string, in-daylight-saving-time: bool }",
    .methods = HOST_METHODS({"display", "datetime -> timezone-display", zone_display},
                            {"utc-offset", "datetime -> s32", zone_offset}),
};
