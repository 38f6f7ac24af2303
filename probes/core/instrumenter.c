/* The life of an instrumenter, and its lock. */
#include "probes/core/instrumenter.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"

static tapvm_error *check_language(const tapvm_language *language)
{
    if (!language->describe || !language->visit_code || !language->invalidate)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "a language must set describe, visit_code and invalidate");
    if (!language->opcodes || language->opcode_count == 0 || language->opcode_count > UINT16_MAX)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a language must have from 1 to %d opcodes",
                               UINT16_MAX);
    for (size_t i = 0; i < language->opcode_count; i++)
        if (!language->opcodes[i].name)
            return usage_error("row %zu of the language's opcodes has no name", i);
    return NULL;
}

static tapvm_error *check_runtime(const tapvm_runtime *runtime)
{
    if (runtime->take_tasks && (!runtime->describe_tasks || !runtime->free_tasks))
        return usage_error("a runtime with take_tasks must set describe_tasks and free_tasks");
    return NULL;
}

static tapvm_error *copy_runtime(tapvm_instrumenter *instrumenter)
{
    tapvm_runtime *runtime = &instrumenter->runtime;
    return options_copy(runtime, sizeof *runtime, instrumenter->language.runtime)
               ?: check_runtime(runtime)
               ?: options_copy(&instrumenter->frame_chain, sizeof instrumenter->frame_chain,
                               runtime->frame_chain);
}

void instrumenter_destroy(tapvm_instrumenter *instrumenter)
{
    roster_clear(&instrumenter->tracers);
    roster_clear(&instrumenter->probers);
    roster_clear(&instrumenter->listeners);
    roster_clear(&instrumenter->tag_trap);
    roster_sweep(&instrumenter->retired);
    fork_guard_remove(&instrumenter->lock_guard);
    fork_guard_remove(&instrumenter->collecting_guard);
    pthread_mutex_destroy(&instrumenter->lock);
    pthread_mutex_destroy(&instrumenter->collecting);
    pthread_cond_destroy(&instrumenter->unit_unpinned);
    tapvm_error_free(instrumenter->misuse);
    free(instrumenter->opcode_sums);
    free(instrumenter->opcode_counts);
    free(instrumenter->block_counts.items);
    free(instrumenter);
}

tapvm_error *instrumenter_create(const tapvm_language *language, void *engine,
                                 tapvm_instrumenter **instrumenter)
{
    *instrumenter = NULL;
    tapvm_language table;
    tapvm_error *error = options_copy(&table, sizeof table, language);
    if (!error)
        error = check_language(&table);
    if (error)
        return error;

    tapvm_instrumenter *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_instrumenter){
        .language = table,
        .engine = engine,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .collecting = PTHREAD_MUTEX_INITIALIZER,
        .unit_unpinned = PTHREAD_COND_INITIALIZER,
        .units = TAILQ_HEAD_INITIALIZER(made->units),
        .opcode_sums = calloc(table.opcode_count, sizeof(uint64_t)),
        .opcode_counts = calloc(2 * table.opcode_count, sizeof(tapvm_opcode_count)),
        .lock_guard.mutex = &made->lock,
        .collecting_guard.mutex = &made->collecting,
    };
    fork_guard_add(&made->lock_guard);
    fork_guard_add(&made->collecting_guard);
    error = made->opcode_sums && made->opcode_counts ? copy_runtime(made) : error_out_of_memory();

    if (error)
        instrumenter_destroy(made);
    else
        *instrumenter = made;
    return error;
}

tapvm_error *require_probes(const char *action)
{
    if (TAPVM_PROBES)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                           "cannot %s: this tapvm was built with PROBES=0; use a default build",
                           action);
}

const tapvm_language *instrumenter_language(const tapvm_instrumenter *instrumenter)
{
    return &instrumenter->language;
}

const tapvm_runtime *instrumenter_runtime(const tapvm_instrumenter *instrumenter)
{
    return &instrumenter->runtime;
}

void *instrumenter_engine(const tapvm_instrumenter *instrumenter)
{
    return instrumenter->engine;
}

void instrumenter_lock(tapvm_instrumenter *instrumenter)
{
    lock_take(&instrumenter->lock, LOCK_INSTRUMENTER);
}

void instrumenter_unlock(tapvm_instrumenter *instrumenter)
{
    if (instrumenter->must_publish && instrumenter->language.publish)
        instrumenter->language.publish(instrumenter->engine);
    instrumenter->must_publish = false;
    roster_sweep(&instrumenter->retired);
    lock_release(&instrumenter->lock, LOCK_INSTRUMENTER);
}

tapvm_error *instrumenter_enrol(tapvm_instrumenter *instrumenter, roster_slot *slot,
                                struct observer *observer)
{
    observer->serial = instrumenter->newest + 1;
    if (!roster_add(slot, observer, &instrumenter->retired)) {
        free(observer);
        return error_out_of_memory();
    }
    instrumenter->newest = observer->serial;
    return NULL;
}

tapvm_error *instrumenter_add(tapvm_instrumenter *instrumenter, roster_slot *slot,
                              struct observer *observer)
{
    instrumenter_lock(instrumenter);
    tapvm_error *error = instrumenter_enrol(instrumenter, slot, observer);
    instrumenter_unlock(instrumenter);
    return error;
}

void instrumenter_remove(tapvm_instrumenter *instrumenter, roster_slot *slot,
                         struct observer *observer)
{
    instrumenter_lock(instrumenter);
    bool dismissed = observer_dismiss(observer);
    if (dismissed)
        roster_note_gone(slot, &instrumenter->retired);
    instrumenter_unlock(instrumenter);
    if (dismissed)
        observer_finish(observer);
}
