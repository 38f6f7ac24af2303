/* Loads, visits and unloads units. */
#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/label.h"
#include "probes/base/sized_struct.h"
#include "probes/core/probe_site.h"
#include "probes/core/prober.h"
#include "probes/core/tracer.h"
#include "probes/core/unit_identity.h"

/* Function ids are unique in the process, whatever the engine. */
static _Atomic uint64_t units_ever_loaded;

static void unit_free(tapvm_unit *unit)
{
    sites_free(unit);
    for (uint32_t i = 0; i < unit->function_count; i++) {
        tapvm_function *function = &unit->functions[i];
        roster_clear(&function->tracers);
        free(function->name);
        free(function->listing);
    }
    free(unit->counted_functions);
    unit_identity_free(unit->name);
    free(unit);
}

/* NULL without memory. */
static tapvm_unit *unit_new(tapvm_instrumenter *instrumenter, const tapvm_unit_options *options)
{
    tapvm_unit *unit = calloc(1, sizeof *unit + options->function_count * sizeof(tapvm_function));
    if (!unit)
        return NULL;
    unit->instrumenter = instrumenter;
    unit->data = options->data;
    unit->bytes = options->bytes;
    unit->function_count = options->function_count;
    unit->counter_count = options->counter_count;
    unit->name = unit_identity_new(options);
    unit->counted_functions =
        calloc(BITSET_WORDS(unit->function_count) + 1, sizeof *unit->counted_functions);
    if (!unit->name || !unit->counted_functions) {
        unit_free(unit);
        return NULL;
    }
    return unit;
}

static void describe_functions(tapvm_unit *unit)
{
    for (uint32_t i = 0; i < unit->function_count; i++) {
        tapvm_function_info info = {0};
        unit->instrumenter->language.describe(unit->data, i, 0, &info);
        free(info.name);
        unit->functions[i].unit = unit;
        unit->functions[i].index = i;
        unit->functions[i].has_body = info.has_body;
    }
}

static tapvm_error *link_unit(tapvm_unit *unit)
{
    tapvm_instrumenter *instrumenter = unit->instrumenter;
    instrumenter_lock(instrumenter);
    unit->newest_at_load = instrumenter->newest;
    tapvm_error *error = tracers_adopt_unit(unit);
    if (!error)
        TAILQ_INSERT_TAIL(&instrumenter->units, unit, link);
    instrumenter_unlock(instrumenter);
    return error;
}

tapvm_error *unit_load(tapvm_instrumenter *instrumenter, const tapvm_unit_options *options,
                       tapvm_unit **unit)
{
    *unit = NULL;
    tapvm_unit_options given;
    tapvm_error *error = options_copy(&given, sizeof given, options);
    if (!error)
        error = label_check_all(given.labels, given.label_count);
    if (error)
        return error;
    uint64_t number = ++units_ever_loaded;
    if (number > UINT32_MAX)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "a process can load at most %u modules in all",
                               UINT32_MAX);
    tapvm_unit *made = unit_new(instrumenter, &given);
    if (!made)
        return error_out_of_memory();
    made->number = (uint32_t)number;

    *unit = made;
    describe_functions(made);
    error = link_unit(made);
    if (error) {
        unit_free(made);
        *unit = NULL;
        return error;
    }
    tracers_hear_load(made, given.load_duration_ns);
    error = probers_visit_new_unit(made);
    if (error) {
        unit_unload(made);
        *unit = NULL;
    }
    return error;
}

void unit_unload(tapvm_unit *unit)
{
    tapvm_instrumenter *instrumenter = unit->instrumenter;
    instrumenter_lock(instrumenter);
    unit->unloading = true;
    while (unit->pins)
        pthread_cond_wait(&instrumenter->unit_unpinned, &instrumenter->lock);
    TAILQ_REMOVE(&instrumenter->units, unit, link);
    instrumenter_unlock(instrumenter);

    tracers_hear_unload(unit);
    unit_free(unit);
}

void instrumenter_visit_units(tapvm_instrumenter *instrumenter,
                              bool (*visit)(void *data, tapvm_unit *unit), void *data)
{
    instrumenter_lock(instrumenter);
    tapvm_unit *unit;
    TAILQ_FOREACH(unit, &instrumenter->units, link) {
        if (unit->unloading)
            continue;
        unit->pins++;
        instrumenter_unlock(instrumenter);
        bool go_on = visit(data, unit);
        instrumenter_lock(instrumenter);
        if (--unit->pins == 0 && unit->unloading)
            pthread_cond_broadcast(&instrumenter->unit_unpinned);
        if (!go_on)
            break;
    }
    instrumenter_unlock(instrumenter);
}

tapvm_instrumenter *unit_instrumenter(const tapvm_unit *unit)
{
    return unit->instrumenter;
}

void *tapvm_unit_data(const tapvm_unit *unit)
{
    return unit->data;
}

uint64_t unit_bytes(const tapvm_unit *unit)
{
    return unit->bytes;
}

uint32_t unit_number(const tapvm_unit *unit)
{
    return unit->number;
}

_Atomic uint64_t *unit_cpu_ns(tapvm_unit *unit)
{
    return &unit->cpu_ns;
}

const char *tapvm_unit_name(const tapvm_unit *unit)
{
    return unit->name;
}

uint32_t tapvm_unit_function_count(const tapvm_unit *unit)
{
    return unit->function_count;
}

tapvm_function *tapvm_unit_function(tapvm_unit *unit, uint32_t index)
{
    return index < unit->function_count ? &unit->functions[index] : NULL;
}
