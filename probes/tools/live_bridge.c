/* Passes a runtime's calls on to probes/live. */
#include "probes/tools/live_bridge.h"

#include <tapvm/tools.h>

#include "probes/live/engines/perf_map_file.h"
#include "probes/live/usdt/exceptions.h"
#include "probes/live/usdt/guest_ends.h"
#include "probes/live/watcher.h"

tapvm_error *instrumenter_new_with_hooks(const tapvm_language *language,
                                         const struct runtime_hooks *hooks, void *engine,
                                         tapvm_instrumenter **instrumenter)
{
    /* The watcher may call a hook at once, and the hook may look for its instrumenter. */
    tapvm_error *error = instrumenter_create(language, hooks, engine, instrumenter);
    if (error)
        return error;
    error = TAPVM_PROBES ? live_register(*instrumenter) : NULL;
    if (error) {
        instrumenter_destroy(*instrumenter);
        *instrumenter = NULL;
    }
    return error;
}

tapvm_error *tapvm_instrumenter_new(const tapvm_language *language, void *engine,
                                    tapvm_instrumenter **instrumenter)
{
    return instrumenter_new_with_hooks(language, NULL, engine, instrumenter);
}

void tapvm_instrumenter_free(tapvm_instrumenter *instrumenter)
{
    if (!instrumenter)
        return;
    if (TAPVM_PROBES)
        live_unregister(instrumenter);
    instrumenter_destroy(instrumenter);
}

void fire_last_sizes(void)
{
    if (TAPVM_PROBES)
        live_fire_last_sizes();
}

void instrumenter_catch_up(void)
{
    if (TAPVM_PROBES)
        live_catch_up();
}

void instrumenter_after_load(bool has_unread_links)
{
    if (TAPVM_PROBES)
        live_hold_load(has_unread_links);
}

void instrumenter_memories_changed(void)
{
    if (TAPVM_PROBES)
        live_hold_memories();
}

void instrumenter_before_unload(void)
{
    if (TAPVM_PROBES)
        live_linger();
}

void fire_guest_end(const struct guest_end *end)
{
    if (TAPVM_PROBES)
        guest_end_fire(end);
}

bool exceptions_are_traced(bool is_catch)
{
    return TAPVM_PROBES && exceptions_have_tracer(is_catch);
}

void fire_exception(const struct exception_event *event)
{
    if (TAPVM_PROBES)
        exceptions_fire(event);
}

void name_loaded_code(tapvm_function *function, const void *address, uint32_t bytes)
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
