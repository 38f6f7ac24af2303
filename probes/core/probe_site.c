/* Makes probes and lite probes, or says why a site cannot have one. */
#include "probes/core/probe_site.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/error.h"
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
        if (old->slots[i])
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
    table_insert(function->sites, probe);
    probe_update_needs(probe, "lite probe");
    return probe;
}

/* Gives the site's probe: one like `model` if it had none. */
static tapvm_error *claim_site(tapvm_probe *model, tapvm_probe **probe, bool *is_new)
{
    tapvm_error *error = inspect_site(model->function, model->offset, &model->opcode);
    if (error)
        return error;
    tapvm_instrumenter *instrumenter = probe_instrumenter(model);
    instrumenter_lock(instrumenter);
    tapvm_probe *present = site_find(model->function, model->offset);
    tapvm_probe *claimed = present ? present : add_probe(model);
    instrumenter_unlock(instrumenter);

    if (!claimed)
        return error_out_of_memory();
    if (present && present->receive)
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

tapvm_error *tapvm_probe_lite(tapvm_function *function, uint32_t offset,
                              tapvm_lite_receiver *receiver, void *data)
{
    tapvm_error *error = require_probes("attach a lite probe");
    if (error)
        return error;
    if (!receiver)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a lite probe needs a receiver");
    bool is_new = false;
    tapvm_probe model = {.function = function, .offset = offset, .receive = receiver, .data = data};
    tapvm_probe *probe;
    error = claim_site(&model, &probe, &is_new);
    if (!error && !is_new)
        return refuse(TAPVM_ERROR_USAGE, function, offset,
                      "it already has a probe; attach an instrument to that");
    return error;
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
    return !probe || !probe->receive;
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
    else if (probe->entering || probe->trapped || probe->receive)
        needs = TAPVM_NEEDS_ENTER;
    uint8_t old = probe->needs;
    if (needs == old)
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

static void probe_free(tapvm_probe *probe)
{
    roster_clear(&probe->instruments);
    for (struct tagging *tagging = probe->tags, *next; tagging; tagging = next) {
        next = tagging->next;
        free(tagging);
    }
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
    return tapvm_function_source(probe->function, probe->offset);
}
