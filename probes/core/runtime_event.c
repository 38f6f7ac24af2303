/* The path of an event that has no site: a host call, growth, a trap or a compilation. */
#include <stdlib.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/notes.h"
#include "probes/core/tracer.h"

/* What the framework keeps in the `reserved` of a host call. */
enum {
    NEWEST_AT_ENTRY, /* later observers missed the entry */
    STARTED_NS,
    NOTES,
};

/* Such an event is in the scope of its function, and else in the engine's alone. */
static roster_slot *audience(tapvm_instrumenter *instrumenter, tapvm_function *function)
{
    return function ? &function->tracers : &instrumenter->tracers;
}

static bool in_scope(const tapvm_tracer *tracer, const tapvm_function *function)
{
    return function || (tracer->unit_number == 0 && !tracer->options.select_function);
}

bool tracers_await(const tapvm_instrumenter *instrumenter, unsigned events)
{
    for (unsigned left = events & ((1U << EVENT_KINDS) - 1); left; left &= left - 1)
        if (atomic_load_explicit(&instrumenter->event_tracers[__builtin_ctz(left)],
                                 memory_order_relaxed))
            return true;
    return false;
}

static tapvm_hostcall_event *event_of(const tapvm_hostcall *call)
{
    return (tapvm_hostcall_event *)((const char *)call - offsetof(tapvm_hostcall_event, call));
}

const tapvm_runtime *hostcall_runtime(const tapvm_hostcall *call)
{
    return &event_of(call)->instrumenter->runtime;
}

tapvm_guest_view hostcall_guest(const tapvm_hostcall *call)
{
    const tapvm_guest_view *given = event_of(call)->guest;
    tapvm_guest_view view = {0};
    if (given)
        sized_copy(&view, sizeof view, given, given->size);
    return view;
}

void *hostcall_add_note(const tapvm_hostcall *call, const void *key, size_t size)
{
    return notes_add(&event_of(call)->reserved[NOTES], key, size);
}

const void *hostcall_find_note(const tapvm_hostcall *call, const void *key)
{
    return notes_find(event_of(call)->reserved[NOTES], key);
}

void tapvm_fire_hostcall_entry(tapvm_hostcall_event *event)
{
    uint64_t newest = instrumenter_newest(event->instrumenter);
    bool timed = false;
    event->reserved[NOTES] = 0;
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, audience(event->instrumenter, event->call.caller),
                   HEARS_HOSTCALL_ENTRY | HEARS_HOSTCALL_RETURN, newest) {
        if (!in_scope(tracer, event->call.caller))
            continue;
        timed |= tracer->options.on_hostcall_return != NULL;
        if (tracer->options.on_hostcall_entry)
            tracer->options.on_hostcall_entry(tracer->options.data, &event->call);
    }
    event->reserved[NEWEST_AT_ENTRY] = newest;
    event->reserved[STARTED_NS] = timed ? now_ns() : 0;
}

void tapvm_fire_hostcall_return(tapvm_hostcall_event *event)
{
    if (!event->reserved[STARTED_NS])
        return;
    event->call.duration_ns = now_ns() - event->reserved[STARTED_NS];
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, audience(event->instrumenter, event->call.caller),
                   HEARS_HOSTCALL_RETURN, event->reserved[NEWEST_AT_ENTRY]) {
        if (in_scope(tracer, event->call.caller))
            tracer->options.on_hostcall_return(tracer->options.data, &event->call);
    }
    notes_free(&event->reserved[NOTES]);
}

void tapvm_fire_memory_grow(const tapvm_memory_growth *growth, size_t size)
{
    tapvm_memory_growth event;
    sized_copy(&event, sizeof event, growth, size);
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &event.function->tracers, HEARS_MEMORY_GROW,
                   instrumenter_newest(event.function->unit->instrumenter)) {
        tracer->options.on_memory_grow(tracer->options.data, &event);
    }
}

void tapvm_error_add_frame(tapvm_error *error, tapvm_function *function, uint32_t offset,
                           uint32_t depth)
{
    tapvm_backtrace_frame frame = {
        .module = function->unit->name,
        .function = tapvm_function_name(function),
        .function_id = tapvm_function_id(function),
        .offset = offset,
        .depth = depth,
        .source = tapvm_function_source(function, offset),
    };
    tapvm_source_frame sources[TAPVM_MAX_SOURCE_FRAMES];
    error_add_frame(error, &frame, sources,
                    tapvm_function_frames(function, offset, sources, COUNT_OF(sources)));
}

void tapvm_fire_trap(tapvm_instrumenter *instrumenter, const tapvm_error *trap,
                     tapvm_function *function, uint32_t offset)
{
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, audience(instrumenter, function), HEARS_TRAP,
                   instrumenter_newest(instrumenter)) {
        if (in_scope(tracer, function))
            tracer->options.on_trap(tracer->options.data, trap, function, offset);
    }
}

uint64_t tapvm_new_job_id(void)
{
    static _Atomic uint64_t last_id;
    return ++last_id;
}

void tapvm_fire_compilation(const tapvm_compilation *event, size_t size)
{
    tapvm_compilation whole;
    sized_copy(&whole, sizeof whole, event, size);
    whole.configuration = whole.configuration ? whole.configuration : "";
    whole.reason = whole.reason ? whole.reason : "";
    whole.cause = whole.cause ? whole.cause : "";
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &whole.function->tracers, HEARS_COMPILATION,
                   instrumenter_newest(whole.function->unit->instrumenter)) {
        tracer->options.on_compilation(tracer->options.data, &whole);
    }
}
