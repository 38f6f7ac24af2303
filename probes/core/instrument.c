/* Attaches instruments to probes, and disposes of them. */
#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/probe_site.h"

static void tally(const tapvm_instrument *instrument, int change)
{
    tapvm_probe *probe = instrument->probe;
    if (instrument->observer.interests & (HEARS_RETURN | HEARS_UNWIND))
        probe->returning += change;
    else if (instrument->observer.interests)
        probe->entering += change;
    probe_update_needs(probe, instrument->name);
}

tapvm_error *tapvm_instrument_attach(tapvm_probe *probe, const tapvm_instrument_options *options,
                                     tapvm_instrument **instrument)
{
    tapvm_instrument *unwanted;
    if (!instrument)
        instrument = &unwanted;
    *instrument = NULL;
    tapvm_instrument_options given;
    tapvm_error *error = require_probes("attach an instrument");
    if (!error)
        error = options_copy(&given, sizeof given, options);
    if (error)
        return error;
    const char *name = given.name ? given.name : "instrument";
    size_t name_size = strlen(name) + 1;
    tapvm_instrument *made = malloc(sizeof *made + name_size);
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_instrument){
        .observer.interests = instrument_interests(&given),
        .probe = probe,
        .options = given,
    };
    made->options.name = memcpy(made->name, name, name_size);

    /* Set first: a callback on another thread may want it before this call returns. */
    *instrument = made;
    tapvm_instrumenter *instrumenter = probe_instrumenter(probe);
    instrumenter_lock(instrumenter);
    error = instrumenter_enrol(instrumenter, &probe->instruments, &made->observer);
    if (!error)
        tally(made, 1);
    instrumenter_unlock(instrumenter);
    if (error)
        *instrument = NULL;
    return error;
}

void tapvm_instrument_dispose(tapvm_instrument *instrument)
{
    if (!instrument)
        return;
    tapvm_instrumenter *instrumenter = probe_instrumenter(instrument->probe);
    instrumenter_lock(instrumenter);
    bool dismissed = observer_dismiss(&instrument->observer);
    if (dismissed) {
        tally(instrument, -1);
        roster_note_gone(&instrument->probe->instruments, &instrumenter->retired);
    }
    instrumenter_unlock(instrumenter);
    if (dismissed)
        observer_finish(&instrument->observer);
}
