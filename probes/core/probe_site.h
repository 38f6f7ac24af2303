/* Probes and lite probes, and the table in which events find them. */
#ifndef PROBES_CORE_PROBE_SITE_H
#define PROBES_CORE_PROBE_SITE_H

#include "probes/base/hash.h"
#include "probes/core/instrumenter.h"

/* An instrument's interests. */
enum {
    HEARS_ENTER = 1 << 0,
    HEARS_RETURN = 1 << 1,
    HEARS_UNWIND = 1 << 2,
};

struct tapvm_instrument {
    struct observer observer;
    tapvm_probe *probe;
    tapvm_instrument_options options;
    char name[];
};

struct tag_trap {
    struct observer observer;
    const tapvm_tag *tag;
    tapvm_tag_trap *receive;
    void *data;
};

struct tagging {
    const tapvm_tag *tag;
    void *value;
    _Atomic(struct tagging *) next;
};

struct lite_instrument {
    uint64_t serial; /* as of an observer */
    tapvm_instrument_options options;
};

/* It lives as long as its unit. No user sees a lite probe. */
struct tapvm_probe {
    tapvm_function *function;
    _Atomic(const tapvm_opcode *) opcode; /* NULL for the whole function */
    struct lite_instrument *lite;         /* NULL unless it is a lite probe */
    uint32_t offset;

    /* Written under the instrumenter's lock, read anywhere. */
    _Atomic uint8_t needs;
    atomic_bool trapped;
    atomic_bool is_retired; /* a relisting took its instruction away */
    roster_slot instruments;
    _Atomic(struct tagging *) tags; /* only ever appended to */

    /* Under that lock: its instruments that want only the enter, and those that want more. */
    uint32_t entering, returning;
};

/*
 * A function's probes by offset: open addressing, at most half full. Outgrown tables stay until the
 * unit is unloaded, as an event may still be reading one; together they are smaller than the last.
 */
struct site_table {
    struct site_table *outgrown;
    uint32_t mask;
    uint32_t count;
    _Atomic(tapvm_probe *) slots[];
};

/* The probe or lite probe at a site, or NULL. Takes no lock. */
static inline tapvm_probe *site_find(const tapvm_function *function, uint32_t offset)
{
    const struct site_table *table = function->sites;
    if (!table)
        return NULL;
    for (uint32_t i = hash_bytes(&offset, sizeof offset);; i++) {
        tapvm_probe *probe = table->slots[i & table->mask];
        if (!probe || (probe->offset == offset && !probe->is_retired))
            return probe;
    }
}

static inline tapvm_instrumenter *probe_instrumenter(const tapvm_probe *probe)
{
    return probe->function->unit->instrumenter;
}

/* Under the lock, after its instruments or its trap changed. */
void probe_update_needs(tapvm_probe *probe, const char *cause);

/* Without the lock, when code has fired at a probe that needs nothing. */
void site_note_idle_event(tapvm_function *function);

/* Under the lock, after a relisting. The caller updates the function's needs. */
void sites_follow_listing(tapvm_function *function);

static inline unsigned instrument_interests(const tapvm_instrument_options *options)
{
    return (options->on_enter ? HEARS_ENTER : 0) |
           (options->on_return || options->on_any_return ? HEARS_RETURN : 0) |
           (options->on_exceptional_return || options->on_any_return ? HEARS_UNWIND : 0);
}

void sites_free(tapvm_unit *unit);

#endif
