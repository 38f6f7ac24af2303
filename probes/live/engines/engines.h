/*
 * The engines of this process, kept instrumented for just the probes that are attached, and the
 * batches of their counts.
 *
 * One lock covers them, the selections and the sessions. It is taken before any of the framework's,
 * and so never from a tracer's callback. Callers hold it, except where a comment says otherwise.
 */
#ifndef PROBES_LIVE_ENGINES_ENGINES_H
#define PROBES_LIVE_ENGINES_ENGINES_H

#include <tapvm/language.h>

#include "probes/base/lock_order.h"

extern pthread_mutex_t engines_lock;

tapvm_error *engines_add(tapvm_instrumenter *instrumenter);
void engines_remove(tapvm_instrumenter *instrumenter);

/* NULL past the last. */
tapvm_instrumenter *engines_at(size_t index);
/* instrumenter_visit_units for each engine in turn. */
void engines_visit_units(bool (*visit)(void *data, tapvm_unit *unit), void *data);
/* The instruction sets in use, each once. Start with *engine at 0. NULL past the last. */
const tapvm_language *engines_next_language(size_t *engine);

/* Whether engines_sync has nothing to do. Needs no lock. */
bool engines_are_in_sync(void);
/* Obeys the semaphores and the selections. */
void engines_sync(void);
/* Whether the last sync left a probe unfed, as it does while counting code is being compiled. */
bool engines_are_incomplete(void);
/* After a change that the semaphores do not show, such as a new selection. */
void engines_mark_stale(void);

/* A sampler has come (1) or gone (-1). The engines hear of it at the next sync. */
void engines_count_samplers(int change);
/* The same for a tracer that sets watchpoints. */
void engines_count_memory_watchers(int change);

struct batch_status {
    uint64_t sequence; /* of the last batch, from 1 */
    bool counting;
    uint32_t threads_behind;
};

struct batch_status engines_status(void);

/* Whether any probe that fires in batches is attached. Needs no lock. */
bool engines_have_batches(void);
void engines_fire_batch(void);

/* One round of the watcher: a sync, the engines' housekeeping, and a batch if one is due. */
void engines_tick(void);

/* What has run so far is the parent's to report. */
void engines_after_fork_in_child(void);

#endif
