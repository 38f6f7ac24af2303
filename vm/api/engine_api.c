/* Makes and frees engines. */
#include <stdlib.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "vm/api/faults.h"
#include "vm/api/language.h"
#include "vm/arch/cpu.h"
#include "vm/code/derived_counts.h"
#include "vm/state/defined_type.h"
#include "vm/state/mapping_pool.h"
#include "vm/state/store.h"
#include "vm/tiering/queue.h"

/* Their threads are gone, and libc gives the stacks that held their frames to new ones. */
static void forget_other_threads(void *data)
{
    tapvm_store *store;
    LIST_FOREACH(store, &((tapvm_engine *)data)->stores, link) {
        if (store->state != STORE_IDLE && !pthread_equal(store->runner, pthread_self())) {
            store_set_top(store, NULL);
            counts_drop_tallies(store);
            store->state = STORE_IDLE;
        }
    }
}

tapvm_error *tapvm_engine_new(const tapvm_engine_options *given, tapvm_engine **made)
{
    tapvm_engine_options options;
    tapvm_error *error = options_copy(&options, sizeof(options), given) ?: cpu_check();
    if (error)
        return error;
    if (options.tiering > TAPVM_TIERING_COMPILED)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "unknown tiering %u", options.tiering);
    if (options.always_count && !TAPVM_PROBES)
        return tapvm_error_new(
            TAPVM_ERROR_UNSUPPORTED,
            "cannot count: this tapvm was built with PROBES=0; use a default build");
    tapvm_engine *engine = calloc(1, sizeof(*engine));
    if (!engine)
        return error_out_of_memory();
    pthread_mutex_init(&engine->lock, NULL);
    /* What it would compile ahead is the plain code, which it never runs. */
    options.no_counting_ahead |= options.always_count;
    engine->options = options;
    engine->tiering = options.tiering;
    engine->started_ns = now_ns();
    const char *seed = secure_getenv("TAPVM_STRESS_SEED");
    if (seed && *seed && options.tiering != TAPVM_TIERING_INTERPRETED)
        engine->stress_seed = (uint32_t)strtoul(seed, NULL, 10) * 2 + 1;
    const char *forced = secure_getenv("TAPVM_FORCE_LEVEL_2");
    engine->forces_level_2 = forced && *forced;
    const char *collects = secure_getenv("TAPVM_COLLECT_ALWAYS");
    engine->collects_always = collects && *collects;
    faults_install_handlers();
    compiler_prepare_for_exit();
    error = tapvm_instrumenter_new(&wasm_language, engine, &engine->instrumenter);
    if (error) {
        free(engine);
        return error;
    }
    engine->fork_guard = (struct fork_guard){
        .mutex = &engine->lock, .in_child = forget_other_threads, .data = engine};
    fork_guard_add(&engine->fork_guard);
    *made = engine;
    return NULL;
}

void tapvm_engine_free(tapvm_engine *engine)
{
    if (!engine)
        return;
    tapvm_instrumenter_free(engine->instrumenter);
    defined_types_free(engine);
    mapping_pool_free(engine->stacks);
    free((void *)engine->compiled_by_address.items);
    fork_guard_remove(&engine->fork_guard);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

tapvm_instrumenter *tapvm_engine_instrumenter(tapvm_engine *engine)
{
    return engine->instrumenter;
}
