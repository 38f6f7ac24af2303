/*
 * The instrumenter, its units and their functions, as the files of probes/core share them.
 *
 * Events take no lock. Of the users' callbacks only select_function runs under `lock`, and only
 * on_counts under `collecting`.
 */
#ifndef PROBES_CORE_INSTRUMENTER_H
#define PROBES_CORE_INSTRUMENTER_H

#include <sys/queue.h>

#include <tapvm/probe.h>

#include "probes/base/array.h"
#include "probes/base/fork_guard.h"
#include "probes/base/lock_order.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/core/roster.h"

#define EVENT_KINDS 4
#define MOST_SPARE_ARRAYS 8

struct tapvm_instrumenter {
    tapvm_language language;
    /* Copies of its optional tables, zero where it gave none. */
    tapvm_runtime runtime;
    tapvm_frame_chain frame_chain;
    void *engine;

    /* Written under `lock`, read anywhere. */
    roster_slot tracers, probers, listeners, tag_trap;
    atomic_uint counting_tracers;
    atomic_uint event_tracers[EVENT_KINDS]; /* by the bit of a tapvm_events */
    /*
     * The serial of the last observer to attach, raised once that one is on all of its rosters. An
     * enter notes it, so that the return goes to the same observers.
     */
    _Atomic uint64_t newest;

    atomic_uint switches;          /* those of tapvm_instrumenter_update that are on */
    _Atomic(tapvm_error *) misuse; /* set once, by any thread */

    pthread_mutex_t lock;
    pthread_cond_t unit_unpinned;
    TAILQ_HEAD(, tapvm_unit) units;
    struct roster *retired;
    const tapvm_tag *trapped_tag;
    bool must_publish;

    pthread_mutex_t collecting;
    int impatient_tracers;    /* those that count, and want the counts of an instance at its end */
    int engine_wide_counters; /* tracers that have all code count */
    _Atomic uint64_t counting_spell;        /* read anywhere: see instrumenter_counting_spell */
    uint64_t *opcode_sums;                  /* scratch: all zero between functions */
    tapvm_opcode_count *opcode_counts;      /* scratch: twice opcode_count */
    ARRAY(struct block_count) block_counts; /* scratch */

    struct fork_guard lock_guard, collecting_guard;
};

struct tapvm_function {
    tapvm_unit *unit;
    uint32_t index;
    bool has_body;

    /* Each is set once, by whichever thread asks first. */
    atomic_bool knows_language;
    _Atomic(const char *) language;
    _Atomic(char *) name;
    _Atomic(struct block_weights *) weights;
    _Atomic(struct listing *) listing; /* replaced by a relisting, while `collecting` */

    /* Written under the instrumenter's lock, read anywhere. */
    roster_slot tracers; /* those that select it */
    _Atomic(struct site_table *) sites;
    atomic_uint needs;
    _Atomic uint8_t tracer_needs; /* their part of it */

    /* Above 0 while its code fires at sites that need nothing. Events lower it, with no lock. */
    atomic_int idle_events_left;

    /* Under the instrumenter's lock: the other parts. */
    uint8_t probe_needs;
    uint32_t active_sites; /* instructions whose probe needs something */
};

struct tapvm_unit {
    tapvm_instrumenter *instrumenter;
    void *data;
    char *name;
    uint64_t bytes;
    uint64_t newest_at_load;         /* observers with a higher serial came after it */
    uint32_t number;                 /* the high half of its functions' ids; from 1 */
    _Atomic uint32_t function_count; /* raised under the instrumenter's lock */
    uint32_t most_functions;
    uint32_t counter_count;
    unsigned standing_needs; /* of each function with a body, whoever observes it */
    atomic_uint revision;    /* raised after a function is added or relisted */

    /* For misuse.c, by counter. NULL for WebAssembly, whose millions would make that costly. */
    _Atomic(tapvm_function *) *counter_owners;

    _Atomic uint64_t cpu_ns;             /* raised and taken by any thread */
    _Atomic uint64_t *counted_functions; /* a bit for each that has had counting code */
    _Atomic(tapvm_counters *) counters;  /* pushed anywhere; walked and cut while `collecting` */
    uint64_t counters_freed_ns;          /* when some last were, coarsely; under `collecting` */
    _Atomic(void *) spare_arrays[MOST_SPARE_ARRAYS]; /* zeroed, from freed counters; any thread */

    /* Under the instrumenter's lock. */
    TAILQ_ENTRY(tapvm_unit) link;
    ARRAY(tapvm_probe *) probes; /* lite ones too, in order of creation */
    uint32_t pins;               /* visits in progress */
    bool unloading;

    tapvm_function functions[];
};

#define BITSET_WORDS(bits) (((size_t)(bits) + 63) / 64)

static inline bool function_is_counted(const tapvm_function *function)
{
    return function->unit->counted_functions[function->index / 64] >> (function->index % 64) & 1;
}

void instrumenter_lock(tapvm_instrumenter *instrumenter);
/* Also publishes what was invalidated under the lock. */
void instrumenter_unlock(tapvm_instrumenter *instrumenter);

static inline uint64_t instrumenter_newest(const tapvm_instrumenter *instrumenter)
{
    return atomic_load_explicit(&instrumenter->newest, memory_order_acquire);
}

static inline size_t opcode_index(const tapvm_instrumenter *instrumenter,
                                  const tapvm_opcode *opcode)
{
    return (size_t)(opcode - instrumenter->language.opcodes);
}

static inline bool has_opcode(const tapvm_instrumenter *instrumenter, const tapvm_opcode *opcode)
{
    return (uintptr_t)opcode - (uintptr_t)instrumenter->language.opcodes <
           instrumenter->language.opcode_count * sizeof *opcode;
}

/* Under the lock: numbers a new observer and puts it on its only roster. A failure frees it. */
tapvm_error *instrumenter_enrol(tapvm_instrumenter *instrumenter, roster_slot *slot,
                                struct observer *observer);

/* Both take the lock, and serve observers that need nothing of the code. A failed add frees it. */
tapvm_error *instrumenter_add(tapvm_instrumenter *instrumenter, roster_slot *slot,
                              struct observer *observer);
void instrumenter_remove(tapvm_instrumenter *instrumenter, roster_slot *slot,
                         struct observer *observer);

/* An error if this build has no probes. `action` is such as "attach a tracer". */
tapvm_error *require_probes(const char *action);

/*
 * Under the lock, after a part of the function's needs was set. Invalidates its code if they now
 * differ, or if those of one of its instructions do.
 */
void function_update_needs(tapvm_function *function, bool sites_changed, const char *cause);

#endif
