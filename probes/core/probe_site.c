/* Makes probes and lite probes, or says why a site cannot have one. */
#include "probes/core/probe_site.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/listener.h"
#include "probes/core/listing.h"
#include "probes/core/tracer.h"

#define FIRST_TABLE_SIZE 4

/* A function with this many active sites is not translated again for each one that falls idle. */
#define MANY_SITES 16
#define IDLE_EVENTS_PER_INSTRUCTION 16

static tapvm_error *refuse(tapvm_error_kind kind, tapvm_function *function, uint32_t offset,
                           const char *why)
{
    const char *name = tapvm_function_name(function);
    if (offset == TAPVM_WHOLE_FUNCTION)
        return tapvm_error_new(kind, "cannot probe function %s in %s: %s", name,
                               function->unit->name, why);
    return tapvm_error_new(kind, "cannot probe offset 0x%x of function %s in %s: %s", offset, name,
                           function->unit->name, why);
}

/* Checks what depends on the code alone, and gives the site's opcode. */
static tapvm_error *inspect_site(tapvm_function *function, uint32_t offset,
                                 const tapvm_opcode **opcode)
{
    *opcode = NULL;
    if (!function)
        return tapvm_error_new(TAPVM_ERROR_NO_SUCH_SITE, "cannot probe: there is no such function");
    if (!function->has_body)
        return refuse(TAPVM_ERROR_NOT_INSTRUMENTABLE, function, offset,
                      "it is an import, which has no code here");
    if (offset == TAPVM_WHOLE_FUNCTION)
        return NULL;

    const struct listing *listing;
    tapvm_error *error = listing_of(function, &listing);
    if (error)
        return error;
    uint32_t index;
    if (!listing_find(listing, offset, &index))
        return refuse(TAPVM_ERROR_NO_SUCH_SITE, function, offset,
                      "none of its instructions starts there");
    *opcode = &function->unit->instrumenter->language.opcodes[listing->opcodes[index]];
    if ((*opcode)->traits & TAPVM_TRAIT_WRAPPER)
        return refuse(TAPVM_ERROR_NOT_INSTRUMENTABLE, function, offset,
                      "it is a wrapper; probe what it wraps");
    return NULL;
}

static void table_insert(struct site_table *table, tapvm_probe *probe)
{
    uint32_t i = hash_bytes(&probe->offset, sizeof probe->offset);
    while (table->slots[i & table->mask])
        i++;
    atomic_store_explicit(&table->slots[i & table->mask], probe, memory_order_release);
    table->count++;
}

static bool reserve_slot(tapvm_function *function)
{
    struct site_table *old = function->sites;
    size_t old_size = old ? (size_t)old->mask + 1 : 0;
    if (old && old->count < old_size / 2)
        return true;
    size_t size = old ? 2 * old_size : FIRST_TABLE_SIZE;
    struct site_table *table = calloc(1, sizeof *table + size * sizeof table->slots[0]);
    if (!table)
        return false;
    table->outgrown = old;
    table->mask = (uint32_t)(size - 1);
    for (size_t i = 0; i < old_size; i++)
        if (old->slots[i] && !old->slots[i]->is_retired)
            table_insert(table, old->slots[i]);
    function->sites = table;
    return true;
}

/* Under the lock. NULL without memory. */
static tapvm_probe *add_probe(const tapvm_probe *model)
{
    tapvm_function *function = model->function;
    tapvm_probe *probe = malloc(sizeof *probe);
    if (!probe || !reserve_slot(function) || !ARRAY_PUSH(&function->unit->probes, probe)) {
        free(probe);
        return NULL;
    }
    *probe = *model;
    tapvm_instrumenter *instrumenter = probe_instrumenter(probe);
    if (probe->lite)
        probe->lite->serial = instrumenter->newest + 1;
    table_insert(function->sites, probe);
    if (probe->lite)
        instrumenter->newest = probe->lite->serial;
    probe_update_needs(probe, "lite probe");
    return probe;
}

/* Gives the site's probe: one like `model` if it had none. */
static tapvm_error *claim_site(tapvm_probe *model, tapvm_probe **probe, bool *is_new)
{
    const tapvm_opcode *opcode;
    tapvm_error *error = inspect_site(model->function, model->offset, &opcode);
    if (error)
        return error;
    model->opcode = opcode;
    tapvm_instrumenter *instrumenter = probe_instrumenter(model);
    instrumenter_lock(instrumenter);
    tapvm_probe *present = site_find(model->function, model->offset);
    tapvm_probe *claimed = present ? present : add_probe(model);
    instrumenter_unlock(instrumenter);

    if (!claimed)
        return error_out_of_memory();
    if (present && present->lite)
        return refuse(TAPVM_ERROR_LITE_PROBED, model->function, model->offset,
                      "it is already lite-probed");
    *probe = claimed;
    *is_new = !present;
    return NULL;
}

tapvm_error *tapvm_probe_at(tapvm_function *function, uint32_t offset, tapvm_probe **probe)
{
    *probe = NULL;
    bool is_new = false;
    tapvm_probe model = {.function = function, .offset = offset};
    tapvm_error *error = claim_site(&model, probe, &is_new);
    if (is_new)
        listeners_hear_probe(*probe);
    return error;
}

tapvm_error *tapvm_probe_lite_with(tapvm_function *function, uint32_t offset,
                                   const tapvm_instrument_options *options)
{
    tapvm_instrument_options given;
    tapvm_error *error = require_probes("attach a lite probe");
    if (!error)
        error = options_copy(&given, sizeof given, options);
    if (error)
        return error;
    unsigned interests = instrument_interests(&given);
    if (!interests)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a lite probe needs a receiver");
    tapvm_probe model = {.function = function,
                         .offset = offset,
                         .lite = malloc(sizeof *model.lite),
                         .entering = interests == HEARS_ENTER,
                         .returning = interests != HEARS_ENTER};
    if (!model.lite)
        return error_out_of_memory();
    model.lite->options = given;
    bool is_new = false;
    tapvm_probe *probe;
    error = claim_site(&model, &probe, &is_new);
    if (!is_new)
        free(model.lite);
    if (!error && !is_new)
        return refuse(TAPVM_ERROR_USAGE, function, offset,
                      "it already has a probe; attach an instrument to that");
    return error;
}

tapvm_error *tapvm_probe_lite(tapvm_function *function, uint32_t offset,
                              tapvm_lite_receiver *receiver, void *data)
{
    tapvm_instrument_options options = {.size = sizeof options, .data = data, .on_enter = receiver};
    return tapvm_probe_lite_with(function, offset, &options);
}

bool tapvm_can_probe(tapvm_function *function, uint32_t offset)
{
    const tapvm_opcode *opcode;
    tapvm_error *error = inspect_site(function, offset, &opcode);
    if (error) {
        tapvm_error_free(error);
        return false;
    }
    const tapvm_probe *probe = site_find(function, offset);
    return !probe || !probe->lite;
}

/*
 * Instruments that dispose of themselves one by one would otherwise cost a translation each. The
 * idle sites stay until they have wasted about as much time as one translation takes.
 */
static void put_off_invalidation(tapvm_function *function)
{
    const struct listing *listing = function->listing;
    uint64_t events = (uint64_t)listing->instruction_count * IDLE_EVENTS_PER_INSTRUCTION;
    if (function->idle_events_left <= 0)
        function->idle_events_left = (int)MIN(events, INT_MAX);
}

void site_note_idle_event(tapvm_function *function)
{
    if (function->idle_events_left <= 0 || --function->idle_events_left != 0)
        return;
    tapvm_instrumenter *instrumenter = function->unit->instrumenter;
    instrumenter_lock(instrumenter);
    function_update_needs(function, true, "idle probes");
    instrumenter_unlock(instrumenter);
}

void probe_update_needs(tapvm_probe *probe, const char *cause)
{
    uint8_t needs = 0;
    if (probe->returning)
        needs = TAPVM_NEEDS_ENTER | TAPVM_NEEDS_RETURN;
    else if (probe->entering || probe->trapped)
        needs = TAPVM_NEEDS_ENTER;
    uint8_t old = probe->needs;
    if (needs == old || probe->is_retired)
        return;
    probe->needs = needs;

    tapvm_function *function = probe->function;
    if (!probe->opcode) {
        function->probe_needs = needs;
        function_update_needs(function, false, cause);
        return;
    }
    function->active_sites += (needs != 0) - (old != 0);
    unsigned traced = tracers_need(function, probe->opcode);
    bool has_changed = (needs | traced) != (old | traced);
    if (has_changed && !needs && function->active_sites >= MANY_SITES)
        put_off_invalidation(function);
    else
        function_update_needs(function, has_changed, cause);
}

void sites_follow_listing(tapvm_function *function)
{
    const struct site_table *table = function->sites;
    const struct listing *listing = function->listing;
    for (size_t i = 0; table && i <= table->mask; i++) {
        tapvm_probe *probe = table->slots[i];
        if (!probe || !probe->opcode || probe->is_retired)
            continue;
        const tapvm_opcode *opcode = NULL;
        uint32_t at;
        if (listing_find(listing, probe->offset, &at))
            opcode = &function->unit->instrumenter->language.opcodes[listing->opcodes[at]];
        if (opcode && opcode->traits == tapvm_probe_opcode(probe)->traits) {
            probe->opcode = opcode;
        } else {
            probe->is_retired = true;
            function->active_sites -= probe->needs != 0;
        }
    }
}

static void probe_free(tapvm_probe *probe)
{
    roster_clear(&probe->instruments);
    for (struct tagging *tagging = probe->tags, *next; tagging; tagging = next) {
        next = tagging->next;
        free(tagging);
    }
    free(probe->lite);
    free(probe);
}

void sites_free(tapvm_unit *unit)
{
    for (size_t i = 0; i < unit->probes.count; i++)
        probe_free(unit->probes.items[i]);
    free(unit->probes.items);
    for (uint32_t i = 0; i < unit->function_count; i++) {
        for (struct site_table *table = unit->functions[i].sites, *next; table; table = next) {
            next = table->outgrown;
            free(table);
        }
    }
}

tapvm_function *tapvm_probe_function(const tapvm_probe *probe)
{
    return probe->function;
}

uint32_t tapvm_probe_offset(const tapvm_probe *probe)
{
    return probe->offset;
}

const tapvm_opcode *tapvm_probe_opcode(const tapvm_probe *probe)
{
    return probe->opcode;
}

tapvm_source tapvm_probe_source(const tapvm_probe *probe)
{
    return probe->is_retired ? (tapvm_source){0}
                             : tapvm_function_source(probe->function, probe->offset);
}

bool tapvm_probe_extent(const tapvm_probe *probe, tapvm_source_section *extent)
{
    const tapvm_function *function = probe->function;
    const tapvm_language *language = &probe_instrumenter(probe)->language;
    if (!language->locate_end || probe->is_retired)
        return false;
    tapvm_source first = tapvm_probe_source(probe);
    tapvm_source last = language->locate_end(function->unit->data, function->index, probe->offset);
    *extent = (tapvm_source_section){.file = first.file,
                                     .first_line = first.line,
                                     .first_column = first.column,
                                     .last_line = last.line,
                                     .last_column = last.column};
    return first.file && first.line && last.line;
}
