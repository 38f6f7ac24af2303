/* Listeners, which hear of probing, of new probes and of new tags. */
#include "probes/core/listener.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/probe_site.h"

enum {
    HEARS_START = 1 << 0,
    HEARS_END = 1 << 1,
    HEARS_PROBE = 1 << 2,
    HEARS_TAG = 1 << 3,
};

struct tapvm_listener {
    struct observer observer;
    tapvm_instrumenter *instrumenter;
    tapvm_listener_options options;
};

tapvm_error *tapvm_listener_add(tapvm_instrumenter *instrumenter,
                                const tapvm_listener_options *options, tapvm_listener **listener)
{
    tapvm_listener_options given;
    tapvm_error *error = options_copy(&given, sizeof given, options);
    if (error)
        return error;
    tapvm_listener *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_listener){
        .observer.interests = (given.on_probing_start ? HEARS_START : 0) |
                              (given.on_probing_end ? HEARS_END : 0) |
                              (given.on_probe ? HEARS_PROBE : 0) |
                              (given.on_tag || given.on_tag_value ? HEARS_TAG : 0),
        .instrumenter = instrumenter,
        .options = given,
    };
    error = instrumenter_add(instrumenter, &instrumenter->listeners, &made->observer);
    if (listener)
        *listener = error ? NULL : made;
    return error;
}

void tapvm_listener_remove(tapvm_listener *listener)
{
    if (listener)
        instrumenter_remove(listener->instrumenter, &listener->instrumenter->listeners,
                            &listener->observer);
}

uint64_t listeners_hear_start(tapvm_unit *unit)
{
    uint64_t newest = instrumenter_newest(unit->instrumenter);
    struct walk walk;
    ROSTER_FOREACH(tapvm_listener, listener, &walk, &unit->instrumenter->listeners, HEARS_START,
                   newest) {
        listener->options.on_probing_start(listener->options.data, unit);
    }
    return newest;
}

void listeners_hear_end(tapvm_unit *unit, uint64_t newest)
{
    struct walk walk;
    ROSTER_FOREACH(tapvm_listener, listener, &walk, &unit->instrumenter->listeners, HEARS_END,
                   newest) {
        listener->options.on_probing_end(listener->options.data, unit);
    }
}

void listeners_hear_probe(tapvm_probe *probe)
{
    tapvm_instrumenter *instrumenter = probe_instrumenter(probe);
    struct walk walk;
    ROSTER_FOREACH(tapvm_listener, listener, &walk, &instrumenter->listeners, HEARS_PROBE,
                   instrumenter_newest(instrumenter)) {
        listener->options.on_probe(listener->options.data, probe);
    }
}

void listeners_hear_tag(tapvm_probe *probe, const tapvm_tag *tag, void *value)
{
    tapvm_instrumenter *instrumenter = probe_instrumenter(probe);
    struct walk walk;
    ROSTER_FOREACH(tapvm_listener, listener, &walk, &instrumenter->listeners, HEARS_TAG,
                   instrumenter_newest(instrumenter)) {
        if (listener->options.on_tag)
            listener->options.on_tag(listener->options.data, probe, tag);
        if (listener->options.on_tag_value && !listener->observer.gone)
            listener->options.on_tag_value(listener->options.data, probe, tag, value);
    }
}
