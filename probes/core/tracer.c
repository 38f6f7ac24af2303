/* Attaches tracers to the functions in their scope, and detaches them. */
#include "probes/core/tracer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/counters.h"

#define HEARS_HOSTCALLS (HEARS_HOSTCALL_ENTRY | HEARS_HOSTCALL_RETURN)
#define HEARS_UNITS (HEARS_UNIT_LOAD | HEARS_UNIT_UNLOAD)

static unsigned interests_of(const tapvm_tracer_options *options, unsigned habits)
{
    return (options->on_instruction ? HEARS_INSTRUCTION : 0) |
           (options->on_function_entry ? HEARS_FUNCTION_ENTRY : 0) |
           (options->on_function_return ? HEARS_FUNCTION_RETURN : 0) |
           (options->on_function_return && !options->no_locals_at_return ? HEARS_LOCALS_AT_RETURN
                                                                         : 0) |
           (options->on_counts ? HEARS_COUNTS : 0) |
           (options->on_counts || habits & TRACER_RAISES_COUNTERS ? RAISES_COUNTERS : 0) |
           (options->on_hostcall_entry ? HEARS_HOSTCALL_ENTRY : 0) |
           (options->on_hostcall_return ? HEARS_HOSTCALL_RETURN : 0) |
           (options->on_memory_grow ? HEARS_MEMORY_GROW : 0) | (options->on_trap ? HEARS_TRAP : 0) |
           (options->on_unit_load ? HEARS_UNIT_LOAD : 0) |
           (options->on_unit_unload ? HEARS_UNIT_UNLOAD : 0) |
           (options->on_compilation ? HEARS_COMPILATION : 0) |
           (options->on_function_dropped ? HEARS_FUNCTION_DROPPED : 0);
}

static unsigned needs_of(unsigned interests)
{
    return (interests & HEARS_INSTRUCTION ? TAPVM_NEEDS_SITES : 0) |
           (interests & HEARS_FUNCTION_ENTRY ? TAPVM_NEEDS_ENTER : 0) |
           (interests & HEARS_FUNCTION_RETURN ? TAPVM_NEEDS_ENTER | TAPVM_NEEDS_RETURN : 0) |
           (interests & HEARS_LOCALS_AT_RETURN ? TAPVM_NEEDS_LOCALS_AT_RETURN : 0) |
           (interests & RAISES_COUNTERS ? TAPVM_NEEDS_COUNTS : 0);
}

static void select_opcodes(tapvm_tracer *tracer)
{
    const tapvm_language *language = &tracer->instrumenter->language;
    const tapvm_tracer_options *options = &tracer->options;
    bool any = false;
    for (size_t i = 0; i < language->opcode_count; i++) {
        if (options->select_opcode && !options->select_opcode(options->data, &language->opcodes[i]))
            continue;
        tracer->opcodes[i / 64] |= UINT64_C(1) << (i % 64);
        any = true;
    }
    if (!any)
        tracer->observer.interests &= ~(unsigned)HEARS_INSTRUCTION;
}

/* NULL without memory. */
static tapvm_tracer *tracer_new(tapvm_instrumenter *instrumenter,
                                const tapvm_tracer_options *options, unsigned habits)
{
    const char *name = options->name ? options->name : "tracer";
    size_t name_size = strlen(name) + 1;
    size_t words = BITSET_WORDS(instrumenter->language.opcode_count);
    tapvm_tracer *tracer = calloc(1, sizeof *tracer + words * sizeof(uint64_t) + name_size);
    if (!tracer)
        return NULL;
    tracer->observer.interests = interests_of(options, habits);
    tracer->habits = habits;
    tracer->instrumenter = instrumenter;
    tracer->options = *options;
    tracer->options.name = memcpy(&tracer->opcodes[words], name, name_size);
    tracer->unit_number = options->unit ? options->unit->number : 0;
    tracer->first_function = options->function ? options->function->index : 0;
    tracer->end_function = options->function ? options->function->index + 1 : UINT32_MAX;
    select_opcodes(tracer);
    return tracer;
}

static bool covers_unit(const tapvm_tracer *tracer, const tapvm_unit *unit)
{
    return tracer->unit_number == 0 || tracer->unit_number == unit->number;
}

/* False stops the series: memory ran out. */
typedef bool function_step(tapvm_tracer *tracer, tapvm_function *function);

static bool step_through_unit(tapvm_tracer *tracer, tapvm_unit *unit, uint32_t first,
                              function_step *step)
{
    if (!covers_unit(tracer, unit) || !(tracer->observer.interests & ~(unsigned)HEARS_UNITS))
        return true;
    for (uint32_t i = MAX(first, tracer->first_function);
         i < tracer->end_function && i < unit->function_count; i++)
        if (unit->functions[i].has_body && !step(tracer, &unit->functions[i]))
            return false;
    return true;
}

static bool step_through_scope(tapvm_tracer *tracer, function_step *step)
{
    tapvm_unit *unit;
    TAILQ_FOREACH(unit, &tracer->instrumenter->units, link) {
        if (!step_through_unit(tracer, unit, 0, step))
            return false;
    }
    return true;
}

static bool join_if_selected(tapvm_tracer *tracer, tapvm_function *function)
{
    const tapvm_tracer_options *options = &tracer->options;
    if (options->select_function && !options->select_function(options->data, function))
        return true;
    return roster_add(&function->tracers, &tracer->observer, &tracer->instrumenter->retired);
}

static bool has_joined(const tapvm_tracer *tracer, const tapvm_function *function)
{
    const struct roster *roster = function->tracers;
    for (uint32_t i = roster ? roster->count : 0; i > 0; i--)
        if (roster->entries[i - 1] == &tracer->observer)
            return true;
    return false;
}

/* Whether it traces an opcode that none of the roster's other tracers does. */
static bool has_opcodes_of_its_own(const tapvm_tracer *tracer, const struct roster *roster)
{
    if (!(tracer->observer.interests & HEARS_INSTRUCTION))
        return false;
    for (size_t word = 0; word < BITSET_WORDS(tracer->instrumenter->language.opcode_count);
         word++) {
        uint64_t own = tracer->opcodes[word];
        for (uint32_t i = 0; own && i < roster->count; i++) {
            const tapvm_tracer *other = (const tapvm_tracer *)roster->entries[i];
            if (other != tracer && !other->observer.gone &&
                other->observer.interests & HEARS_INSTRUCTION)
                own &= ~other->opcodes[word];
        }
        if (own)
            return true;
    }
    return false;
}

/* After the tracer came or went. */
static bool update_needs(tapvm_tracer *tracer, tapvm_function *function)
{
    if (!has_joined(tracer, function))
        return true;
    const struct roster *roster = function->tracers;
    unsigned interests = 0;
    for (uint32_t i = 0; i < roster->count; i++)
        if (!roster->entries[i]->gone)
            interests |= roster->entries[i]->interests;
    function->tracer_needs = (uint8_t)needs_of(interests);
    function_update_needs(function, has_opcodes_of_its_own(tracer, roster), tracer->options.name);
    return true;
}

static bool leave(tapvm_tracer *tracer, tapvm_function *function)
{
    if (has_joined(tracer, function)) {
        update_needs(tracer, function);
        roster_note_gone(&function->tracers, &tracer->instrumenter->retired);
    }
    return true;
}

static void tally(const tapvm_tracer *tracer, int change)
{
    if (tracer->observer.interests & HEARS_COUNTS)
        tracer->instrumenter->counting_tracers += change;
    if (tracer->observer.interests & HEARS_COUNTS && !(tracer->habits & TRACER_COLLECTS_OFTEN))
        tracer->instrumenter->impatient_tracers += change;
    if (tracer->observer.interests & RAISES_COUNTERS && tracer->unit_number == 0 &&
        !tracer->options.select_function) {
        tracer->instrumenter->engine_wide_counters += change;
        if (tracer->instrumenter->engine_wide_counters == 0)
            tracer->instrumenter->counting_spell = 0;
    }
    static const unsigned hearers[EVENT_KINDS] = {HEARS_TRAP, HEARS_HOSTCALLS, HEARS_MEMORY_GROW,
                                                  HEARS_COMPILATION};
    for (size_t kind = 0; kind < EVENT_KINDS; kind++)
        if (tracer->observer.interests & hearers[kind])
            tracer->instrumenter->event_tracers[kind] += change;
}

/* A tracer that counts comes and goes right after a collection, so its window is its own. */
static void begin_change(tapvm_instrumenter *instrumenter, bool counts)
{
    if (counts) {
        lock_take(&instrumenter->collecting, LOCK_COLLECTING);
        counters_collect_all(instrumenter);
    }
    instrumenter_lock(instrumenter);
}

static void tell_language(const tapvm_instrumenter *instrumenter)
{
    const struct roster *roster = instrumenter->tracers;
    unsigned interests = 0;
    for (uint32_t i = 0; roster && i < roster->count; i++)
        if (!roster->entries[i]->gone)
            interests |= roster->entries[i]->interests;
    instrumenter->language.tracers_changed(instrumenter->engine,
                                           needs_of(interests) & ~TAPVM_NEEDS_LOCALS_AT_RETURN);
}

static void end_change(tapvm_instrumenter *instrumenter, bool counts)
{
    if (instrumenter->language.tracers_changed)
        tell_language(instrumenter);
    instrumenter_unlock(instrumenter);
    if (!counts)
        return;
    /* Only now that the counting code is published. */
    if (instrumenter->engine_wide_counters > 0 && !instrumenter->counting_spell)
        instrumenter->counting_spell = instrumenter->newest;
    lock_release(&instrumenter->collecting, LOCK_COLLECTING);
}

uint64_t instrumenter_counting_spell(const tapvm_instrumenter *instrumenter)
{
    return instrumenter->counting_spell;
}

/* No event reaches it until `newest` does, so it starts on all its functions at one moment. */
static bool install(tapvm_tracer *tracer)
{
    tapvm_instrumenter *instrumenter = tracer->instrumenter;
    tracer->observer.serial = instrumenter->newest + 1;
    if (!step_through_scope(tracer, join_if_selected) ||
        !roster_add(&instrumenter->tracers, &tracer->observer, &instrumenter->retired)) {
        observer_dismiss(&tracer->observer);
        step_through_scope(tracer, leave);
        return false;
    }
    tally(tracer, 1);
    instrumenter->newest = tracer->observer.serial;
    step_through_scope(tracer, update_needs);
    return true;
}

tapvm_error *tracer_attach(tapvm_instrumenter *instrumenter, const tapvm_tracer_options *options,
                           unsigned habits, tapvm_tracer **tracer)
{
    *tracer = NULL;
    tapvm_tracer_options given;
    tapvm_error *error = require_probes("attach a tracer");
    if (!error)
        error = options_copy(&given, sizeof given, options);
    if (error)
        return error;
    if (given.function)
        given.unit = given.function->unit;
    if (given.unit && given.unit->instrumenter != instrumenter)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "cannot attach a tracer to %s: it belongs to another engine",
                               given.unit->name);
    tapvm_tracer *made = tracer_new(instrumenter, &given, habits);
    if (!made)
        return error_out_of_memory();

    /* Set first: a callback on another thread may want it before this call returns. */
    *tracer = made;
    bool counts = made->observer.interests & RAISES_COUNTERS;
    begin_change(instrumenter, counts);
    bool installed = install(made);
    end_change(instrumenter, counts);
    if (installed)
        return NULL;
    *tracer = NULL;
    observer_finish(&made->observer);
    return error_out_of_memory();
}

tapvm_error *tapvm_tracer_attach(tapvm_instrumenter *instrumenter,
                                 const tapvm_tracer_options *options, tapvm_tracer **tracer)
{
    return tracer_attach(instrumenter, options, 0, tracer);
}

void tapvm_tracer_detach(tapvm_tracer *tracer)
{
    if (!tracer)
        return;
    tapvm_instrumenter *instrumenter = tracer->instrumenter;
    bool counts = tracer->observer.interests & RAISES_COUNTERS;
    begin_change(instrumenter, counts);
    bool dismissed = observer_dismiss(&tracer->observer);
    if (dismissed) {
        tally(tracer, -1);
        step_through_scope(tracer, leave);
        roster_note_gone(&instrumenter->tracers, &instrumenter->retired);
    }
    end_change(instrumenter, counts);
    if (dismissed)
        observer_finish(&tracer->observer);
}

tapvm_error *tracers_adopt_functions(tapvm_unit *unit, uint32_t first)
{
    const struct roster *roster = unit->instrumenter->tracers;
    for (uint32_t i = 0; roster && i < roster->count; i++) {
        tapvm_tracer *tracer = (tapvm_tracer *)roster->entries[i];
        if (tracer->observer.gone)
            continue;
        if (!step_through_unit(tracer, unit, first, join_if_selected))
            return error_out_of_memory();
        step_through_unit(tracer, unit, first, update_needs);
    }
    return NULL;
}

unsigned tracers_need(tapvm_function *function, const tapvm_opcode *opcode)
{
    unsigned needs = 0;
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &function->tracers, HEARS_INSTRUCTION,
                   instrumenter_newest(function->unit->instrumenter)) {
        if (tracer_selects_opcode(tracer, opcode))
            needs = TAPVM_NEEDS_ENTER;
    }
    return needs;
}

void tracers_hear_load(tapvm_unit *unit, uint64_t duration_ns)
{
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &unit->instrumenter->tracers, HEARS_UNIT_LOAD,
                   unit->newest_at_load) {
        if (covers_unit(tracer, unit))
            tracer->options.on_unit_load(tracer->options.data, unit, unit->bytes, duration_ns);
    }
}

void tracers_hear_unload(tapvm_unit *unit)
{
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &unit->instrumenter->tracers, HEARS_UNIT_UNLOAD,
                   instrumenter_newest(unit->instrumenter)) {
        if (covers_unit(tracer, unit))
            tracer->options.on_unit_unload(tracer->options.data, unit);
    }
}
