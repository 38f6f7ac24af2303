/* Loads, visits and unloads units. */
#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/label.h"
#include "probes/base/sized_struct.h"
#include "probes/core/counters.h"
#include "probes/core/misuse.h"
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
        free(function->weights);
        listing_free(function->listing);
    }
    free(unit->counted_functions);
    unit_identity_free(unit->name);
    free((void *)unit->counter_owners);
    free(unit);
}

/* NULL without memory. */
static tapvm_unit *unit_new(tapvm_instrumenter *instrumenter, const tapvm_unit_options *options)
{
    uint32_t most_functions = (uint32_t)(options->function_count + options->spare_functions);
    tapvm_unit *unit = calloc(1, sizeof *unit + most_functions * sizeof(tapvm_function));
    if (!unit)
        return NULL;
    unit->instrumenter = instrumenter;
    unit->data = options->data;
    unit->bytes = options->bytes;
    unit->function_count = options->function_count;
    unit->most_functions = most_functions;
    unit->counter_count = options->counter_count;
    unit->standing_needs = options->always_count ? TAPVM_NEEDS_COUNTS : 0;
    unit->name = unit_identity_new(options);
    unit->counted_functions =
        calloc(BITSET_WORDS(most_functions) + 1, sizeof *unit->counted_functions);
    bool is_checked = !instrumenter_runtime(instrumenter)->compiled_links;
    if (is_checked)
        unit->counter_owners =
            calloc((size_t)unit->counter_count + 1, sizeof *unit->counter_owners);
    if (!unit->name || !unit->counted_functions || (is_checked && !unit->counter_owners)) {
        unit_free(unit);
        return NULL;
    }
    return unit;
}

static void describe_function(tapvm_unit *unit, uint32_t index)
{
    tapvm_function_info info = {0};
    unit->instrumenter->language.describe(unit->data, index, 0, &info);
    free(info.name);
    unit->functions[index].unit = unit;
    unit->functions[index].index = index;
    unit->functions[index].has_body = info.has_body;
    unit->functions[index].needs = info.has_body ? unit->standing_needs : 0;
}

static tapvm_error *link_unit(tapvm_unit *unit)
{
    tapvm_instrumenter *instrumenter = unit->instrumenter;
    instrumenter_lock(instrumenter);
    unit->newest_at_load = instrumenter->newest;
    tapvm_error *error = tracers_adopt_functions(unit, 0);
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
    if (given.spare_functions > UINT32_MAX - given.function_count)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "a unit can have at most %u functions",
                               UINT32_MAX);
    uint64_t number = ++units_ever_loaded;
    if (number > UINT32_MAX)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "a process can load at most %u modules in all",
                               UINT32_MAX);
    tapvm_unit *made = unit_new(instrumenter, &given);
    if (!made)
        return error_out_of_memory();
    made->number = (uint32_t)number;

    *unit = made;
    for (uint32_t i = 0; i < made->function_count; i++)
        describe_function(made, i);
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

tapvm_error *tapvm_unit_add_function(tapvm_unit *unit, tapvm_function **function)
{
    *function = NULL;
    uint32_t index = unit->function_count;
    if (index == unit->most_functions)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "cannot add a function to %s: it has room for %u; load it with more "
                               "spare_functions",
                               unit->name, index);
    *function = &unit->functions[index];
    describe_function(unit, index);

    tapvm_instrumenter *instrumenter = unit->instrumenter;
    instrumenter_lock(instrumenter);
    unit->function_count = index + 1;
    tapvm_error *error = tracers_adopt_functions(unit, index);
    uint64_t newest = instrumenter->newest;
    instrumenter_unlock(instrumenter);
    unit->revision++;
    return error ? error : probers_visit_function(*function, newest);
}

void unit_unload(tapvm_unit *unit)
{
    tapvm_instrumenter *instrumenter = unit->instrumenter;
    counters_forget_unit(unit);
    instrumenter_lock(instrumenter);
    unit->unloading = true;
    while (unit->pins)
        pthread_cond_wait(&instrumenter->unit_unpinned, &instrumenter->lock);
    TAILQ_REMOVE(&instrumenter->units, unit, link);
    instrumenter_unlock(instrumenter);

    if (unit->counters)
        misuse_note(instrumenter,
                    usage_error("%s was unloaded before tapvm_counters_free", unit->name));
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

uint32_t unit_most_functions(const tapvm_unit *unit)
{
    return unit->most_functions;
}

unsigned unit_revision(const tapvm_unit *unit)
{
    return unit->revision;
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
