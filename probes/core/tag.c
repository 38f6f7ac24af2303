/* Tags on probes, and the tag trap. */
#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/core/listener.h"
#include "probes/core/probe_site.h"

static void set_trapped(tapvm_probe *probe, bool trapped)
{
    probe->trapped = trapped;
    probe_update_needs(probe, "tag trap");
}

/* Under the lock. False without memory. */
static bool append_tag(tapvm_probe *probe, const tapvm_tag *tag, void *value)
{
    struct tagging *tagging = malloc(sizeof *tagging);
    if (!tagging)
        return false;
    *tagging = (struct tagging){.tag = tag, .value = value};
    _Atomic(struct tagging *) *end = &probe->tags;
    while (*end)
        end = &(*end)->next;
    *end = tagging;
    if (tag == probe_instrumenter(probe)->trapped_tag)
        set_trapped(probe, true);
    return true;
}

static tapvm_error *add_tag(tapvm_probe *probe, const tapvm_tag *tag, void *value)
{
    if (!tag || !tag->name)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a tag needs a name");
    tapvm_instrumenter *instrumenter = probe_instrumenter(probe);
    instrumenter_lock(instrumenter);
    bool is_new = !tapvm_probe_has_tag(probe, tag);
    bool failed = is_new && !append_tag(probe, tag, value);
    instrumenter_unlock(instrumenter);
    if (failed)
        return error_out_of_memory();
    if (is_new)
        listeners_hear_tag(probe, tag, value);
    return NULL;
}

tapvm_error *tapvm_probe_add_tag(tapvm_probe *probe, const tapvm_tag *tag)
{
    return add_tag(probe, tag, NULL);
}

tapvm_error *tapvm_probe_add_tag_value(tapvm_probe *probe, const tapvm_tag *tag, void *value)
{
    tapvm_error *error = add_tag(probe, tag, value);
    if (!error && tapvm_probe_tag_value(probe, tag) != value)
        return usage_error("the probe has the tag %s already, with another value", tag->name);
    return error;
}

static const struct tagging *find_tag(const tapvm_probe *probe, const tapvm_tag *tag)
{
    const struct tagging *tagging = probe->tags;
    while (tagging && tagging->tag != tag)
        tagging = tagging->next;
    return tagging;
}

bool tapvm_probe_has_tag(const tapvm_probe *probe, const tapvm_tag *tag)
{
    return find_tag(probe, tag) != NULL;
}

void *tapvm_probe_tag_value(const tapvm_probe *probe, const tapvm_tag *tag)
{
    const struct tagging *tagging = find_tag(probe, tag);
    return tagging ? tagging->value : NULL;
}

const tapvm_tag *tapvm_probe_tag(const tapvm_probe *probe, size_t index)
{
    const struct tagging *tagging = probe->tags;
    for (; tagging && index > 0; index--)
        tagging = tagging->next;
    return tagging ? tagging->tag : NULL;
}

/* Under the lock. NULL traps nothing. */
static void trap_probes_with(tapvm_instrumenter *instrumenter, const tapvm_tag *tag)
{
    instrumenter->trapped_tag = tag;
    tapvm_unit *unit;
    TAILQ_FOREACH(unit, &instrumenter->units, link) {
        for (size_t i = 0; i < unit->probes.count; i++) {
            tapvm_probe *probe = unit->probes.items[i];
            if (probe->trapped != tapvm_probe_has_tag(probe, tag))
                set_trapped(probe, !probe->trapped);
        }
    }
}

static tapvm_error *install(tapvm_instrumenter *instrumenter, const struct tag_trap *model)
{
    if (instrumenter->trapped_tag)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "cannot set a tag trap on %s: one is set on %s; clear that first",
                               model->tag->name, instrumenter->trapped_tag->name);
    struct tag_trap *trap = malloc(sizeof *trap);
    if (!trap)
        return error_out_of_memory();
    *trap = *model;
    tapvm_error *error = instrumenter_enrol(instrumenter, &instrumenter->tag_trap, &trap->observer);
    if (!error)
        trap_probes_with(instrumenter, model->tag);
    return error;
}

tapvm_error *tapvm_tag_trap_set(tapvm_instrumenter *instrumenter, const tapvm_tag *tag,
                                tapvm_tag_trap *trap, void *data)
{
    tapvm_error *error = require_probes("set a tag trap");
    if (error)
        return error;
    if (!tag || !tag->name || !trap)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a tag trap needs a named tag and a callback");
    struct tag_trap model = {
        .observer.interests = HEARS_ENTER, .tag = tag, .receive = trap, .data = data};

    instrumenter_lock(instrumenter);
    error = install(instrumenter, &model);
    instrumenter_unlock(instrumenter);
    return error;
}

tapvm_error *tapvm_tag_trap_clear(tapvm_instrumenter *instrumenter)
{
    instrumenter_lock(instrumenter);
    struct roster *roster = instrumenter->tag_trap;
    struct observer *trap = roster ? roster->entries[0] : NULL;
    if (trap) {
        observer_dismiss(trap);
        trap_probes_with(instrumenter, NULL);
        roster_note_gone(&instrumenter->tag_trap, &instrumenter->retired);
    }
    instrumenter_unlock(instrumenter);
    if (!trap)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "cannot clear the tag trap: none is set");
    observer_finish(trap);
    return NULL;
}
