/* Attaches and detaches each engine's feeds as the semaphores change, and fires the batches. */
#include "probes/live/engines/engines.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/cpu_times.h"
#include "probes/live/engines/perf_map_file.h"
#include "probes/live/engines/selections.h"
#include "probes/live/engines/states.h"
#include "probes/live/engines/threads.h"
#include "probes/live/usdt/events.h"
#include "probes/live/usdt/labels.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#define BATCH_PROBES (COUNT_PROBES | STATE_PROBES | USDT_BIT(module__cpu) | USDT_BIT(batch__done))

/* Large batches come less often, so as to take about a twentieth of a core. */
#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
#define LONGEST_PERIOD_NS NS_PER_S
#define PERIOD_PER_COST 20
/* Rounds do not fall on the very nanosecond, and a batch should not slip to the next for that. */
#define PERIOD_SLACK_NS (10 * NS_PER_MS)

/* Equal to no set of attached probes. */
#define STALE (~(usdt_set)0)

struct engine {
    tapvm_instrumenter *instrumenter;
    tapvm_tracer *lifecycle;
    struct selection_watches watches;
    usdt_set fed; /* the probes whose feeds are attached */
    bool keeps_frames, is_watched;
    tapvm_tracer *feeds[]; /* by row of FEEDS; NULL while detached */
};

pthread_mutex_t engines_lock = PTHREAD_MUTEX_INITIALIZER;

static ARRAY(struct engine *) engines;
static uint64_t sequence;
static uint64_t batch_due_ns;
static int sampler_count, memory_watcher_count;
static bool is_incomplete; /* a feed is not attached yet: the watcher retries, guest calls do not */

/* The probes last obeyed. Stored under the lock once all is in place; loaded by any thread. */
static _Atomic usdt_set obeyed;
/* Set by any thread, to have the next round fire a batch. */
static atomic_bool batch_wanted;

static void on_unit_unload(void *data, tapvm_unit *unit)
{
    (void)data;
    cpu_times_fire_last(unit);
    labels_forget(unit);
    batch_wanted = true;
}

static void on_trap(void *data, const tapvm_error *trap, tapvm_function *function, uint32_t offset)
{
    (void)data;
    (void)trap;
    (void)function;
    (void)offset;
    batch_wanted = true;
}

/* Always attached, since it needs nothing in the guest's code. */
static const tapvm_tracer_options LIFECYCLE = {
    .size = sizeof LIFECYCLE, .name = "usdt", .on_unit_unload = on_unit_unload, .on_trap = on_trap};

/*
 * Make before break: a tracer that counts would drop compiled code into the interpreter, so it
 * waits until there are counting versions to switch to. Asking makes the engine compile them.
 */
static bool is_ready_for(const struct engine *engine, const struct feed *feed)
{
    const tapvm_runtime *runtime = instrumenter_runtime(engine->instrumenter);
    bool counts = feed->options.on_counts || feed->habits & TRACER_RAISES_COUNTERS;
    return !counts || !runtime->counting_is_ready ||
           runtime->counting_is_ready(instrumenter_engine(engine->instrumenter));
}

/* NULL if it has to wait, or there is no memory. */
static tapvm_tracer *attach_feed(const struct engine *engine, const struct feed *feed,
                                 usdt_set attached)
{
    if (!is_ready_for(engine, feed))
        return NULL;
    tapvm_tracer_options options = feed->options;
    options.size = sizeof options;
    options.name = usdt_first_name(feed->probes & attached);
    tapvm_tracer *tracer;
    tapvm_error_free(tracer_attach(engine->instrumenter, &options, feed->habits, &tracer));
    return tracer;
}

/* False if some tracer is not attached yet. */
static bool apply(struct engine *engine, usdt_set attached)
{
    engine->fed = 0;
    bool complete = selections_apply(&engine->watches, engine->instrumenter, attached);
    for (size_t i = 0; i < FEED_COUNT; i++) {
        bool wanted = FEEDS[i].probes & attached;
        tapvm_tracer **tracer = &engine->feeds[i];
        if (wanted && !*tracer) {
            *tracer = attach_feed(engine, &FEEDS[i], attached);
            complete &= *tracer != NULL;
        } else if (!wanted && *tracer) {
            tapvm_tracer_detach(*tracer);
            *tracer = NULL;
        }
        if (*tracer)
            engine->fed |= FEEDS[i].probes;
    }
    return complete;
}

static void tell_of_visitors(struct engine *engine, bool is_sampled, bool is_watched)
{
    const tapvm_runtime *runtime = instrumenter_runtime(engine->instrumenter);
    if (runtime->keep_frames && engine->keeps_frames != is_sampled)
        runtime->keep_frames(instrumenter_engine(engine->instrumenter), is_sampled);
    if (runtime->watch_memory && engine->is_watched != is_watched)
        runtime->watch_memory(instrumenter_engine(engine->instrumenter), is_watched);
    engine->keeps_frames = is_sampled;
    engine->is_watched = is_watched;
}

void engines_count_memory_watchers(int change)
{
    memory_watcher_count += change;
    engines_mark_stale();
}

void engines_count_samplers(int change)
{
    sampler_count += change;
    engines_mark_stale();
}

tapvm_error *engines_add(tapvm_instrumenter *instrumenter)
{
    struct engine *engine = calloc(1, sizeof *engine + FEED_COUNT * sizeof(tapvm_tracer *));
    if (!engine || !ARRAY_RESERVE(&engines, engines.count + 1)) {
        free(engine);
        return error_out_of_memory();
    }
    engine->instrumenter = instrumenter;
    tapvm_error *error = tapvm_tracer_attach(instrumenter, &LIFECYCLE, &engine->lifecycle);
    if (!error)
        error = perf_map_adopt(instrumenter);
    if (error) {
        tapvm_tracer_detach(engine->lifecycle);
        free(engine);
        return error;
    }
    engines.items[engines.count++] = engine;
    engines_mark_stale();
    return NULL;
}

void engines_remove(tapvm_instrumenter *instrumenter)
{
    for (size_t i = 0; i < engines.count; i++) {
        struct engine *engine = engines.items[i];
        if (engine->instrumenter != instrumenter)
            continue;
        engines.items[i] = engines.items[--engines.count];
        apply(engine, 0);
        tell_of_visitors(engine, false, false);
        perf_map_release(instrumenter);
        tapvm_tracer_detach(engine->lifecycle);
        free(engine);
        return;
    }
}

tapvm_instrumenter *engines_at(size_t index)
{
    return index < engines.count ? engines.items[index]->instrumenter : NULL;
}

void engines_visit_units(bool (*visit)(void *data, tapvm_unit *unit), void *data)
{
    for (size_t i = 0; i < engines.count; i++)
        instrumenter_visit_units(engines_at(i), visit, data);
}

const tapvm_language *engines_next_language(size_t *engine)
{
    for (; *engine < engines.count; ++*engine) {
        const tapvm_opcode *opcodes = instrumenter_language(engines_at(*engine))->opcodes;
        size_t first = 0;
        while (instrumenter_language(engines_at(first))->opcodes != opcodes)
            first++;
        if (first == *engine)
            return instrumenter_language(engines_at((*engine)++));
    }
    return NULL;
}

static void collect(void)
{
    for (size_t i = 0; i < engines.count; i++)
        if (engines.items[i]->fed & COUNT_PROBES)
            tapvm_instrumenter_collect(engines.items[i]->instrumenter);
}

/* The count probes share one feed. What it holds when one joins is only for the others. */
static void redirect_counts(usdt_set receivers)
{
    usdt_set staying = events_count_receivers() & receivers;
    events_send_counts_to(staying);
    if (receivers != staying)
        collect();
    events_send_counts_to(receivers);
}

bool engines_are_in_sync(void)
{
    return usdt_attached() == obeyed;
}

bool engines_are_incomplete(void)
{
    return is_incomplete;
}

void engines_mark_stale(void)
{
    obeyed = STALE;
}

void engines_sync(void)
{
    usdt_set attached = usdt_attached();
    if (attached == obeyed && !is_incomplete)
        return;
    redirect_counts(attached & COUNT_PROBES);
    is_incomplete = false;
    for (size_t i = 0; i < engines.count; i++) {
        is_incomplete |= !apply(engines.items[i], attached);
        tell_of_visitors(engines.items[i], sampler_count > 0, memory_watcher_count > 0);
    }
    selections_sweep();
    cpu_times_sync();
    obeyed = attached;
}

struct batch_status engines_status(void)
{
    usdt_set totals = obeyed == STALE ? 0 : obeyed & USDT_BIT(request__count);
    struct batch_status status = {.sequence = sequence,
                                  .counting = events_count_receivers() || totals};
    for (size_t i = 0; i < engines.count; i++) {
        const struct engine *engine = engines.items[i];
        const tapvm_runtime *runtime = instrumenter_runtime(engine->instrumenter);
        if (!(engine->fed & (events_count_receivers() ? COUNT_PROBES : totals)))
            status.counting = false;
        if (runtime->threads_behind)
            status.threads_behind +=
                runtime->threads_behind(instrumenter_engine(engine->instrumenter));
    }
    return status;
}

bool engines_have_batches(void)
{
    return usdt_attached() & BATCH_PROBES;
}

void engines_fire_batch(void)
{
    uint64_t start_ns = now_ns();
    uint64_t start_cpu_ns = thread_cpu_ns();
    batch_wanted = false;
    collect();
    cpu_times_fire();
    states_fire();
    sequence++;
    struct batch_status status = engines_status();
    usdt_fire_batch__done(status.sequence, status.counting, status.threads_behind);

    uint64_t period_ns = (thread_cpu_ns() - start_cpu_ns) * PERIOD_PER_COST;
    period_ns = MIN(MAX(period_ns, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS);
    batch_due_ns = start_ns + period_ns - PERIOD_SLACK_NS;
}

void engines_tick(void)
{
    engines_sync();
    for (size_t i = 0; i < engines.count; i++) {
        tapvm_instrumenter *instrumenter = engines.items[i]->instrumenter;
        const tapvm_runtime *runtime = instrumenter_runtime(instrumenter);
        if (runtime->tick)
            runtime->tick(instrumenter_engine(instrumenter));
    }
    if (obeyed & USDT_BIT(thread__state))
        threads_ask_for_stacks();
    if ((obeyed & BATCH_PROBES) && (batch_wanted || now_ns() >= batch_due_ns))
        engines_fire_batch();
}

void engines_after_fork_in_child(void)
{
    events_send_counts_to(0);
    engines_mark_stale();
    sequence = 0;
}
