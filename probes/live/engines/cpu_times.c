/*
 * Each guest thread has a meter. The thread reads it when a call from the host begins or ends, and
 * the watcher does for a call that goes on. Whoever moves the meter's mark charges that stretch, so
 * none is charged twice, and a guest's call takes no lock.
 */
#include "probes/live/engines/cpu_times.h"

#include "probes/base/clock.h"
#include "probes/base/fork_guard.h"
#include "probes/base/set.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/engines.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

#include <stdatomic.h>

struct meter {
    _Atomic(tapvm_unit *) unit; /* other threads only compare it: it may be unloaded by then */
    _Atomic uint64_t mark_ns;   /* on `clock`; 0 while nobody asks */
    clockid_t clock;
    bool is_listed;
    LIST_ENTRY(meter) link;
};

static __thread struct meter own_meter;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, meter) meters;
static pthread_key_t exit_key;
static bool has_exit_key;

static void list_own_meter(void)
{
    pthread_getcpuclockid(pthread_self(), &own_meter.clock);
    LIST_INSERT_HEAD(&meters, &own_meter, link);
    own_meter.is_listed = true;
}

static void keep_only_own_meter(void *unused)
{
    (void)unused;
    LIST_INIT(&meters);
    own_meter.mark_ns = 0;
    if (own_meter.is_listed)
        list_own_meter();
}

STATIC_FORK_GUARD(.mutex = &lock, .in_child = keep_only_own_meter)

static void unlist(void *data)
{
    struct meter *meter = data;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(meter, link);
    meter->is_listed = false;
    pthread_mutex_unlock(&lock);
}

/* If that fails, this thread's calls are charged only when they end. */
static void enlist(void)
{
    pthread_mutex_lock(&lock);
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, unlist) == 0;
    if (has_exit_key && pthread_setspecific(exit_key, &own_meter) == 0)
        list_own_meter();
    pthread_mutex_unlock(&lock);
}

static uint64_t advance(struct meter *meter, uint64_t time_ns)
{
    uint64_t mark_ns = meter->mark_ns;
    while (mark_ns < time_ns)
        if (atomic_compare_exchange_weak(&meter->mark_ns, &mark_ns, time_ns))
            return mark_ns ? time_ns - mark_ns : 0;
    return 0;
}

tapvm_unit *cpu_times_switch(tapvm_unit *unit)
{
    struct meter *meter = &own_meter;
    if (!meter->is_listed)
        enlist();
    tapvm_unit *before = atomic_load_explicit(&meter->unit, memory_order_relaxed);
    uint64_t used_ns = USDT_SEMAPHORE(module__cpu) ? advance(meter, thread_cpu_ns()) : 0;
    if (before && used_ns)
        *unit_cpu_ns(before) += used_ns;
    atomic_store_explicit(&meter->unit, unit, memory_order_relaxed);
    return before;
}

static void fire(tapvm_unit *unit, uint64_t more_ns)
{
    uint64_t used_ns = atomic_exchange(unit_cpu_ns(unit), 0) + more_ns;
    if (used_ns)
        usdt_fire_module__cpu(module_argument(unit), used_ns, unit_number(unit));
}

void cpu_times_fire_last(tapvm_unit *unit)
{
    fire(unit, 0);
}

/* Of the calls that are going on. */
struct open_time {
    const tapvm_unit *unit;
    uint64_t used_ns;
};

static bool fire_unit(void *open_times, tapvm_unit *unit)
{
    const struct open_time *open = set_find(open_times, (const void *)&unit, sizeof(void *));
    fire(unit, open ? open->used_ns : 0);
    return true;
}

void cpu_times_fire(void)
{
    if (!USDT_SEMAPHORE(module__cpu))
        return;
    struct set open_times = {0};
    struct meter *meter;
    pthread_mutex_lock(&lock);
    LIST_FOREACH(meter, &meters, link) {
        const tapvm_unit *unit = meter->unit;
        struct open_time *open =
            unit ? set_add(&open_times, (const void *)&unit, sizeof(void *), sizeof *open) : NULL;
        if (open)
            open->used_ns += advance(meter, clock_ns(meter->clock));
    }
    pthread_mutex_unlock(&lock);
    engines_visit_units(fire_unit, &open_times);
    set_clear(&open_times);
}

static bool forget_unit(void *unused, tapvm_unit *unit)
{
    (void)unused;
    *unit_cpu_ns(unit) = 0;
    return true;
}

/* A later tracer must not be told of the time before it came. */
void cpu_times_sync(void)
{
    static bool was_attached;
    bool is_attached = USDT_SEMAPHORE(module__cpu);
    if (is_attached == was_attached)
        return;
    was_attached = is_attached;
    struct meter *meter;
    pthread_mutex_lock(&lock);
    LIST_FOREACH(meter, &meters, link)
        meter->mark_ns = is_attached ? clock_ns(meter->clock) : 0;
    pthread_mutex_unlock(&lock);
    engines_visit_units(forget_unit, NULL);
}
