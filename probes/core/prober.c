/* Probers, which visit the functions of units in order to probe and tag them. */
#include "probes/core/prober.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/instrumenter.h"
#include "probes/core/listener.h"

#define VISITS_FUNCTIONS 1

struct tapvm_prober {
    struct observer observer;
    tapvm_instrumenter *instrumenter;
    tapvm_prober_options options;
};

static tapvm_error *visit_functions(const tapvm_prober *prober, tapvm_unit *unit, uint32_t first,
                                    uint32_t end)
{
    for (uint32_t i = first; i < end && !prober->observer.gone; i++) {
        tapvm_function *function = &unit->functions[i];
        tapvm_error *error =
            function->has_body ? prober->options.visit(prober->options.data, function) : NULL;
        if (error)
            return error_prefix(error, "a prober failed on %s in %s", tapvm_function_name(function),
                                unit->name);
    }
    return NULL;
}

static tapvm_error *visit_with_all(tapvm_unit *unit, uint32_t first, uint32_t end, uint64_t newest)
{
    tapvm_error *error = NULL;
    uint64_t heard_start = 0; /* a prober's own serial keeps it from staying 0 */
    struct walk walk;
    ROSTER_FOREACH(tapvm_prober, prober, &walk, &unit->instrumenter->probers, VISITS_FUNCTIONS,
                   newest) {
        if (!heard_start)
            heard_start = listeners_hear_start(unit);
        if (!error)
            error = visit_functions(prober, unit, first, end);
    }
    listeners_hear_end(unit, heard_start);
    return error;
}

tapvm_error *probers_visit_new_unit(tapvm_unit *unit)
{
    return visit_with_all(unit, 0, unit->function_count, unit->newest_at_load);
}

tapvm_error *probers_visit_function(tapvm_function *function, uint64_t newest)
{
    return visit_with_all(function->unit, function->index, function->index + 1, newest);
}

struct catching_up {
    const tapvm_prober *prober;
    tapvm_error *error;
};

static bool visit_if_older(void *data, tapvm_unit *unit)
{
    struct catching_up *state = data;
    /* A unit that came after the prober is visited by the thread that loads it. */
    if (unit->newest_at_load >= state->prober->observer.serial)
        return true;
    uint64_t heard_start = listeners_hear_start(unit);
    state->error = visit_functions(state->prober, unit, 0, unit->function_count);
    listeners_hear_end(unit, heard_start);
    return !state->error;
}

static tapvm_error *visit_loaded_units(tapvm_prober *prober)
{
    struct catching_up state = {.prober = prober};
    instrumenter_visit_units(prober->instrumenter, visit_if_older, &state);
    if (state.error)
        tapvm_prober_unregister(prober);
    return state.error;
}

tapvm_error *tapvm_prober_register(tapvm_instrumenter *instrumenter,
                                   const tapvm_prober_options *options, tapvm_prober **prober)
{
    tapvm_prober_options given;
    tapvm_error *error = options_copy(&given, sizeof given, options);
    if (error)
        return error;
    if (!given.visit)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a prober needs a `visit` callback");
    tapvm_prober *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_prober){
        .observer.interests = VISITS_FUNCTIONS, .instrumenter = instrumenter, .options = given};

    error = instrumenter_add(instrumenter, &instrumenter->probers, &made->observer);
    if (!error && given.visit_loaded)
        error = visit_loaded_units(made);
    if (prober)
        *prober = error ? NULL : made;
    return error;
}

void tapvm_prober_unregister(tapvm_prober *prober)
{
    if (prober)
        instrumenter_remove(prober->instrumenter, &prober->instrumenter->probers,
                            &prober->observer);
}
