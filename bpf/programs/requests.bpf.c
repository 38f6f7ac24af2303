/* Sums HTTP requests by method and path, or streams the slow ones. Each takes one hit. */
#define HAS_NO_THREAD_SCOPE
#include "bpf/programs/request_scope.bpf.h"

#include "bpf/programs/calls.h"
#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/log2.bpf.h"

const volatile struct requests_settings settings = {};

SUMS(routes, struct route_key, struct route_sums);
/* Requests that found no room there, with a route_id of 0. */
SUMS(spill, struct route_key, struct request_sums);

/* tapstat sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} slow_requests SEC(".maps");

static const struct route_sums empty;

/* The end of a detail. */
struct outcome {
    __s64 instructions;
    __u64 status;
    char failure;
};

static __always_inline struct request_sums *find_sums(struct route_key *key,
                                                      const struct tapvm_usdt_request *detail)
{
    void *sums = current_sums(&routes);
    struct route_sums *route = sums ? bpf_map_lookup_elem(sums, key) : NULL;
    if (sums && !route) {
        route = add_key(sums, key, &empty);
        /* Another CPU may be writing the same there. */
        if (route) {
            read_target(route->method, sizeof route->method + sizeof route->path, detail->method);
            read_target(&route->is_path_cut, sizeof detail->is_path_cut, &detail->is_path_cut);
        }
    }
    if (route)
        return &route->sums;
    key->route_id = 0;
    sums = current_sums(&spill);
    return sums ? add_key(sums, key, &empty) : NULL;
}

static __always_inline bool add(struct route_key *key, __u64 duration_ns,
                                const struct tapvm_usdt_request *detail)
{
    struct outcome outcome;
    if (!read_target(&key->route_id, sizeof key->route_id, &detail->route_id) ||
        !read_target(&outcome, sizeof outcome, &detail->instructions))
        return false;
    struct request_sums *sums = find_sums(key, detail);
    if (!sums)
        return false;
    log2_add(&sums->latency, duration_ns);
    if (is_error_status(outcome.status) || outcome.failure)
        __sync_fetch_and_add(&sums->errors, 1);
    __u64 class = outcome.status / 100;
    barrier_var(class);
    if (class < sizeof sums->by_class / sizeof *sums->by_class)
        __sync_fetch_and_add(&sums->by_class[class], 1);
    else
        __sync_fetch_and_add(&sums->by_class[0], 1);
    if (outcome.instructions >= 0) {
        __sync_fetch_and_add(&sums->counted, 1);
        __sync_fetch_and_add(&sums->instructions, outcome.instructions);
        raise_to(&sums->most_instructions, outcome.instructions);
    }
    return true;
}

static __always_inline bool send(const struct route_key *key,
                                 const struct tapvm_usdt_request *detail)
{
    struct slow_request *record = bpf_ringbuf_reserve(&slow_requests, sizeof *record, 0);
    if (!record)
        return fail_for(LOSS_RING_FULL);
    record->process = key->process;
    record->module = key->module;
    record->end_ns = bpf_ktime_get_ns();
    record->thread = current_thread();
    if (!read_target(&record->detail, sizeof record->detail, detail)) {
        bpf_ringbuf_discard(record, 0);
        return false;
    }
    bpf_ringbuf_submit(record, 0);
    return true;
}

static __always_inline int ended(struct pt_regs *ctx, const char *module, __u64 duration_ns,
                                 const struct tapvm_usdt_request *detail)
{
    struct route_key key = {};
    if (!probe_process(ctx, &key.process) || !path_passes((__u64)detail) ||
        duration_ns < settings.min_ns)
        return 0;
    if (!send_text(&key.process, module, &key.module) ||
        !(settings.min_ns ? send(&key, detail) : add(&key, duration_ns, detail)))
        count_lost();
    return 0;
}

PROBE(request__done, const char *module, const char *method, const char *path, __u64 status,
      __u64 duration_ns, const struct tapvm_usdt_request *detail)
{
    return ended(ctx, module, duration_ns, detail);
}

PROBE(request__count, const char *module, const char *method, const char *path, __s64 instructions,
      __u64 duration_ns, const struct tapvm_usdt_request *detail)
{
    return ended(ctx, module, duration_ns, detail);
}
