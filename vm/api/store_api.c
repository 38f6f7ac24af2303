/* Makes, interrupts and frees stores. */
#include "vm/api/store_api.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "vm/api/host_objects.h"
#include "vm/api/instance_api.h"
#include "vm/api/linker.h"
#include "vm/api/reference_api.h"
#include "vm/code/derived_counts.h"
#include "vm/heap/heap.h"
#include "vm/runtime/go_census.h"
#include "vm/runtime/site.h"
#include "vm/runtime/stack.h"
#include "vm/state/instance.h"

tapvm_error *tapvm_store_new(tapvm_engine *engine, const tapvm_store_options *given,
                             tapvm_store **made)
{
    tapvm_store_options options;
    tapvm_error *error = options_copy(&options, sizeof(options), given);
    if (error)
        return error;
    tapvm_store *store = calloc(1, sizeof(*store));
    if (!store)
        return error_out_of_memory();
    store->engine = engine;
    error = stack_map(store, options.max_stack_bytes);
    if (error) {
        free(store);
        return error;
    }
    store->watermark = store->return_barrier = UINTPTR_MAX;
    store->random_state = engine->stress_seed;
    store->budget = 1;
    store->max_memory_bytes = options.max_memory_bytes ? options.max_memory_bytes : UINT64_MAX;

    engine_lock(engine);
    store->seen_epoch = store->moved_epoch = engine->epoch;
    LIST_INSERT_HEAD(&engine->stores, store, link);
    engine_unlock(engine);
    *made = store;
    return NULL;
}

static bool count_instructions(const tapvm_store *store, uint64_t *instructions)
{
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        if (!instance->tally || !tapvm_counters_add_up(instance->tally, instructions))
            return false;
    return true;
}

bool store_free_and_count(tapvm_store *store, uint64_t *instructions)
{
    if (store->before_free)
        store->before_free(store->before_free_data);
    if (store->instances)
        tapvm_fire_last_sizes();
    counts_settle_store(store);
    bool is_counted = instructions && count_instructions(store, instructions);
    engine_lock(store->engine);
    LIST_REMOVE(store, link);
    engine_unlock(store->engine);
    if (store->instances)
        tapvm_memories_changed();

    for (tapvm_instance *instance = store->instances, *next; instance; instance = next) {
        next = instance->next;
        instance_free(instance);
    }
    definitions_free(store->definitions);
    handles_free(store);
    host_objects_free(store);
    heap_free(store);
    open_sites_free(store);
    set_clear(&store->tag_names);
    free(store->recorded.frames);
    go_census_free(store->recorded_goroutines);
    stack_unmap(store);
    free(store);
    return is_counted;
}

void tapvm_store_free(tapvm_store *store)
{
    if (store)
        store_free_and_count(store, NULL);
}

void tapvm_store_interrupt(tapvm_store *store)
{
    store_request(store, REQUEST_INTERRUPT);
    store_wake(store);
}

bool tapvm_store_is_interrupted(const tapvm_store *store)
{
    return atomic_load(&store->requests) & REQUEST_INTERRUPT;
}
