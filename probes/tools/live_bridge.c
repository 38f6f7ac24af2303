/* Passes a runtime's calls on to probes/live. In a build with PROBES=0 there is none. */
#include <tapvm/tools.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/guest_stack.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/cpu_times.h"
#include "probes/live/engines/perf_map_file.h"
#include "probes/live/usdt/exceptions.h"
#include "probes/live/usdt/guest_ends.h"
#include "probes/live/usdt/heap_probes.h"
#include "probes/live/usdt/served_requests.h"
#include "probes/live/watcher.h"

tapvm_error *tapvm_instrumenter_new(const tapvm_language *language, void *engine,
                                    tapvm_instrumenter **instrumenter)
{
    /* The watcher may call the language at once, which may look for its instrumenter. */
    tapvm_error *error = instrumenter_create(language, engine, instrumenter);
    if (error)
        return error;
    error = TAPVM_PROBES ? live_register(*instrumenter) : NULL;
    if (error) {
        instrumenter_destroy(*instrumenter);
        *instrumenter = NULL;
    }
    return error;
}

void tapvm_instrumenter_free(tapvm_instrumenter *instrumenter)
{
    if (!instrumenter)
        return;
    if (TAPVM_PROBES)
        live_unregister(instrumenter);
    instrumenter_destroy(instrumenter);
}

void tapvm_fire_last_sizes(void)
{
    if (TAPVM_PROBES)
        live_fire_last_sizes();
}

void tapvm_catch_up(void)
{
    if (TAPVM_PROBES)
        live_catch_up();
}

static bool has_unread_links(const tapvm_unit *unit)
{
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    tapvm_unit_image image = {.size = sizeof image};
    if (runtime->unit_image)
        runtime->unit_image(tapvm_unit_data(unit), &image);
    return image.link_count > 0 && !image.has_read_links;
}

tapvm_error *tapvm_unit_load(tapvm_instrumenter *instrumenter, const tapvm_unit_options *options,
                             tapvm_unit **unit)
{
    tapvm_catch_up();
    tapvm_error *error = unit_load(instrumenter, options, unit);
    if (TAPVM_PROBES && !error) {
        /* Tracers copy it, and choose its functions, before any of them runs. */
        live_hold_load(has_unread_links(*unit));
        live_catch_up();
    }
    return error;
}

void tapvm_unit_unload(tapvm_unit *unit)
{
    if (!unit)
        return;
    if (TAPVM_PROBES)
        live_linger();
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    if (runtime->release_code)
        runtime->release_code(tapvm_unit_data(unit));
    unit_unload(unit);
}

void tapvm_thread_set_state(tapvm_thread *thread, tapvm_thread_state state, const char *host_module,
                            const char *host_call)
{
    if (state != TAPVM_THREAD_IDLE && thread_record_is_idle(thread))
        tapvm_catch_up();
    thread_record_set_state(thread, state, host_module, host_call);
}

void tapvm_memories_changed(void)
{
    if (TAPVM_PROBES)
        live_hold_memories();
}

void tapvm_fire_guest_end(const tapvm_guest_end *end)
{
    tapvm_guest_end whole;
    sized_copy(&whole, sizeof whole, end, end->size);
    if (TAPVM_PROBES && error_claim_report(whole.error))
        guest_end_fire(&whole);
}

tapvm_unit *tapvm_switch_unit(tapvm_unit *unit)
{
    return TAPVM_PROBES ? cpu_times_switch(unit) : NULL;
}

bool tapvm_is_heard(const tapvm_instrumenter *instrumenter, unsigned events)
{
    return TAPVM_PROBES && (tracers_await(instrumenter, events) || exceptions_have_tracer(events) ||
                            heap_probes_have_tracer(events));
}

void tapvm_fire_exception(const tapvm_exception_event *event)
{
    tapvm_exception_event whole;
    sized_copy(&whole, sizeof whole, event, event->size);
    if (TAPVM_PROBES)
        exceptions_fire(&whole);
}

void tapvm_fire_collection(const tapvm_collection *collection)
{
    tapvm_collection whole;
    sized_copy(&whole, sizeof whole, collection, collection->size);
    if (TAPVM_PROBES)
        heap_probes_fire_collection(&whole);
}

void tapvm_fire_allocation(const tapvm_allocation *allocation)
{
    tapvm_allocation whole;
    sized_copy(&whole, sizeof whole, allocation, allocation->size);
    if (TAPVM_PROBES)
        heap_probes_fire_allocation(&whole);
}

void tapvm_fire_request_start(tapvm_request_event *event)
{
    if (!TAPVM_PROBES)
        return;
    live_catch_up();
    served_request_start(event);
}

bool tapvm_request_is_counted(const tapvm_request_event *event)
{
    return TAPVM_PROBES && served_request_is_counted(event);
}

void tapvm_fire_request_done(const tapvm_request_event *event)
{
    tapvm_request_event whole;
    sized_copy(&whole, sizeof whole, event, event->size);
    if (TAPVM_PROBES)
        served_request_done(&whole);
}

void tapvm_name_machine_code(tapvm_function *function, const void *address, uint32_t bytes)
{
    if (TAPVM_PROBES)
        perf_map_add(function, address, bytes);
}

tapvm_error *tapvm_perf_map_enable(void)
{
    if (TAPVM_PROBES)
        return live_enable_perf_map();
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "cannot write a perf map: this tapvm was built "
                                                    "with PROBES=0; use a default build");
}
