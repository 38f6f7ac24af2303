/*
 * Sums the durations of calls, or streams the slow ones. The VM times each call in its own frame,
 * so a return alone tells all, under recursion and with threads too.
 */
#define COUNTS_DROPPED_CALLS
#include "bpf/programs/captures.bpf.h"

#include "bpf/programs/calls.h"
#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/log2.bpf.h"
#include "bpf/programs/request_scope.bpf.h"

const volatile struct calls_settings settings = {};

SUMS(latencies, struct call_key, struct log2_histogram);
SUMS(group_latencies, struct call_key, struct group_latency);

/* Calls that got no key, by their error, and how many there have been. */
SUMS(spill, __u32, struct log2_histogram);
__u64 spilled;

/* tapstat sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} slow_calls SEC(".maps");

static const struct group_latency empty;

static __always_inline void add_to_spill(const struct call *call)
{
    void *sums = current_sums(&spill);
    struct log2_histogram *latency = sums ? add_key(sums, &call->key.error, &empty) : NULL;
    if (!latency) {
        count_lost();
        return;
    }
    log2_add(latency, call->duration_ns);
    __sync_fetch_and_add(&spilled, 1);
}

static __always_inline void add(const struct call *call, __u64 id, const char *name)
{
    void *sums = current_sums(&latencies);
    struct log2_histogram *latency = sums ? bpf_map_lookup_elem(sums, &call->key) : NULL;
    if (sums && !latency && send_function(&call->key.process, id, name))
        latency = add_key(sums, &call->key, &empty);
    if (latency)
        log2_add(latency, call->duration_ns);
    else
        add_to_spill(call);
}

static __always_inline void add_to_group(struct call *call, __u64 id, const char *name,
                                         const void *detail,
                                         const struct tapvm_usdt_capture *capture)
{
    call->key.group = capture_group_id(detail, capture);
    void *sums = current_sums(&group_latencies);
    struct group_latency *sum = sums ? bpf_map_lookup_elem(sums, &call->key) : NULL;
    if (sums && !sum && send_function(&call->key.process, id, name)) {
        sum = add_key(sums, &call->key, &empty);
        if (sum)
            capture_group_fill(&sum->group, detail, capture);
    }
    if (sum)
        log2_add(&sum->latency, call->duration_ns);
    else
        add_to_spill(call);
}

/* `detail` and `capture` are NULL for a probe that has no capture. */
static __always_inline int record(struct call *call, __u64 id, const char *name, const void *detail,
                                  const struct tapvm_usdt_capture *capture)
{
    if (settings.needs_thread)
        call->key.thread = current_thread();
    if (!settings.streams) {
        if (capture && settings.has_groups)
            add_to_group(call, id, name, detail, capture);
        else
            add(call, id, name);
        return 0;
    }
    call->end_ns = bpf_ktime_get_ns();
    if (!send_function(&call->key.process, id, name) ||
        !(capture ? send_capture(&slow_calls, call, sizeof *call, detail, capture)
                  : send_event(&slow_calls, call, sizeof *call, 0)))
        count_lost();
    return 0;
}

/* `mask` is NULL for the probe that has none. */
static __always_inline int returned(struct pt_regs *ctx, const char *name, __u64 id, __u64 depth,
                                    __u64 unwound, __u64 duration_ns, const __u64 *mask)
{
    struct call call = {.key = {.function_id = id, .error = unwound ? UNNAMED_ERROR : 0},
                        .duration_ns = duration_ns,
                        .depth = depth};
    if (!probe_process(ctx, &call.key.process) ||
        (mask && !is_selected(&call.key.process, *mask)) || !is_in_scope(&call.key.process))
        return 0;
    /* Before --min, which no piece of a slow call may reach. */
    send_calls_warning(&call.key.process, id, name);
    return duration_ns < settings.min_ns ? 0 : record(&call, id, name, NULL, NULL);
}

PROBE(function__return, const char *name, __u64 id, __u64 depth, __u64 unwound, __u64 duration_ns)
{
    return returned(ctx, name, id, depth, unwound, duration_ns, NULL);
}

PROBE(selected__function__return, const char *name, __u64 id, __u64 depth, __u64 unwound,
      __u64 duration_ns, __u64 mask)
{
    return returned(ctx, name, id, depth, unwound, duration_ns, &mask);
}

PROBE(captured__function__return, const char *name, __u64 id, __u64 depth, __u64 unwound,
      __u64 duration_ns, const void *detail)
{
    struct call call = {.key = {.function_id = id, .error = unwound ? UNNAMED_ERROR : 0},
                        .duration_ns = duration_ns,
                        .depth = depth};
    struct tapvm_usdt_capture capture;
    if (!probe_process(ctx, &call.key.process) || !is_in_scope(&call.key.process) ||
        !capture_open(&call.key.process, detail, &capture))
        return 0;
    send_calls_warning(&call.key.process, id, name);
    return duration_ns < settings.min_ns ? 0 : record(&call, id, name, detail, &capture);
}

/* Only WASI says what a result means. */
static __always_inline __u32 error_of(const char *import_module, __u64 result)
{
    char text[sizeof WASI_MODULE + 1] = {};
    if (result == 0 || read_text(text, sizeof text, import_module) <= 0 ||
        (bpf_strncmp(text, sizeof text, WASI_MODULE) != 0 &&
         bpf_strncmp(text, sizeof text, OLD_WASI_MODULE) != 0 &&
         bpf_strncmp(text, sizeof TAPVM_WASI_INTERFACE_PREFIX - 1, TAPVM_WASI_INTERFACE_PREFIX) !=
             0))
        return 0;
    return result < UNNAMED_ERROR ? result : UNNAMED_ERROR;
}

static __always_inline int host_returned(struct call *call, const char *import,
                                         const char *import_module, const char *caller, __u64 id,
                                         const void *detail,
                                         const struct tapvm_usdt_capture *capture)
{
    struct call_key *key = &call->key;
    if (!is_in_scope(&key->process))
        return 0;
    if (!send_text(&key->process, import, &key->import) ||
        !send_text(&key->process, import_module, &key->import_module)) {
        count_lost();
        return 0;
    }
    key->error = error_of(import_module, call->result);
    if (settings.needs_caller)
        key->function_id = id;
    else if (settings.needs_module)
        key->function_id = MODULE_OF(id) << 32;
    return record(call, id, caller, detail, capture);
}

PROBE(hostcall__return, const char *import, const char *import_module, const char *caller, __u64 id,
      __u64 result, __u64 duration_ns)
{
    struct call call = {.duration_ns = duration_ns, .result = result};
    if (duration_ns < settings.min_ns || !probe_process(ctx, &call.key.process))
        return 0;
    return host_returned(&call, import, import_module, caller, id, NULL, NULL);
}

PROBE(captured__hostcall__return, const char *import, const char *import_module, const char *caller,
      __u64 result, __u64 duration_ns, const void *detail)
{
    struct call call = {.duration_ns = duration_ns, .result = result};
    struct tapvm_usdt_capture capture;
    if (duration_ns < settings.min_ns || !probe_process(ctx, &call.key.process) ||
        !capture_open(&call.key.process, detail, &capture))
        return 0;
    __u64 id;
    if (!read_target(&id, sizeof id,
                     caller - TAPVM_USDT_NAME_OFFSET + offsetof(struct tapvm_usdt_function, id))) {
        count_lost();
        return 0;
    }
    return host_returned(&call, import, import_module, caller, id, detail, &capture);
}
