/* Fires thread__state, module__state and gc__state. */
#include "probes/live/engines/states.h"

#include "probes/base/clock.h"
#include "probes/base/set.h"
#include "probes/base/sized_struct.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/by_id.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/threads.h"
#include "probes/live/usdt/labels.h"

#include <stdlib.h>

/* Running threads are asked on every round of the watcher. An older answer is from another time. */
#define STALE_ANSWER_NS NS_PER_S

static uint64_t innermost_id(const struct guest_thread *thread)
{
    bool is_stale =
        thread->state == TAPVM_THREAD_RUNNING && now_ns() - thread->answered_ns > STALE_ANSWER_NS;
    return thread->frames.count == 0 || is_stale ? 0 : thread->frames.items[0].id;
}

static void fire_thread(void *data, size_t index, tapvm_function *function)
{
    const struct guest_thread *thread = (const struct guest_thread *)data + index;
    const struct tapvm_usdt_function *label = label_of(function);
    usdt_fire_thread__state(thread->thread, thread_state_name(thread->state), thread->host_call,
                            thread_age_ns(thread), label->short_name, label->id);
}

static void fire_threads(void)
{
    struct guest_threads threads = threads_take(1);
    uint64_t *ids = calloc(threads.list.count + 1, sizeof *ids);
    for (size_t i = 0; ids && i < threads.list.count; i++)
        ids[i] = innermost_id(&threads.list.items[i]);
    if (ids)
        functions_visit_by_id(ids, threads.list.count, fire_thread, threads.list.items);
    free(ids);
    threads_free(&threads);
}

/* The sums over one unit's instances. */
struct usage {
    const tapvm_unit *unit;
    uint64_t memory_bytes, limit_bytes, instances;
    uint64_t heap_bytes, live_bytes, heap_limit_bytes;
};

struct usages {
    const tapvm_runtime *runtime;
    struct set by_unit; /* of struct usage */
    bool failed;
};

static void add_instance(void *data, const tapvm_instance_report *given)
{
    struct usages *usages = data;
    tapvm_instance_report report;
    sized_copy(&report, sizeof report, given, given->size);
    struct usage *usage =
        set_add(&usages->by_unit, (const void *)&report.unit, sizeof(void *), sizeof *usage);
    if (!usage) {
        usages->failed = true;
        return;
    }
    usage->memory_bytes += report.memory_bytes;
    usage->limit_bytes += report.limit_bytes;
    usage->instances++;
    usage->heap_bytes += report.heap_bytes;
    usage->live_bytes += report.live_bytes;
    usage->heap_limit_bytes += report.heap_limit_bytes;
}

static bool fire_module(void *data, tapvm_unit *unit)
{
    const struct usages *usages = data;
    const struct usage *found = set_find(&usages->by_unit, (const void *)&unit, sizeof(void *));
    struct usage usage = found ? *found : (struct usage){0};
    uint64_t (*code_bytes)(void *) = usages->runtime->code_bytes;
    usdt_fire_module__state(module_argument(unit), usage.memory_bytes, usage.limit_bytes,
                            code_bytes ? code_bytes(tapvm_unit_data(unit)) : 0, unit_number(unit),
                            usage.instances);
    if (usage.heap_limit_bytes > 0)
        usdt_fire_gc__state(module_argument(unit), usage.heap_bytes, usage.live_bytes,
                            usage.heap_limit_bytes, unit_number(unit));
    return true;
}

static void fire_modules(tapvm_instrumenter *instrumenter)
{
    struct usages usages = {.runtime = instrumenter_runtime(instrumenter)};
    if (!usages.runtime->visit_instances)
        return;
    usages.runtime->visit_instances(instrumenter_engine(instrumenter), add_instance, &usages);
    if (!usages.failed)
        instrumenter_visit_units(instrumenter, fire_module, &usages);
    set_clear(&usages.by_unit);
}

void states_fire(void)
{
    usdt_set attached = usdt_attached();
    if (attached & USDT_BIT(thread__state))
        fire_threads();
    for (size_t i = 0; (attached & SIZE_PROBES) && engines_at(i); i++)
        fire_modules(engines_at(i));
}
