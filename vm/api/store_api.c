/* Makes and frees stores, and tracks what their threads are doing. */
#include "vm/state/store.h"

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/runtime_hooks.h"
#include "vm/api/linker.h"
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
    error = stack_map(store, options.max_stack_bytes);
    if (error) {
        free(store);
        return error;
    }
    store->watermark = store->return_barrier = UINTPTR_MAX;
    store->random_state = engine->stress_seed;
    store->budget = 1;
    store->engine = engine;
    store->max_memory_bytes = options.max_memory_bytes ? options.max_memory_bytes : UINT64_MAX;

    engine_lock(engine);
    store->seen_epoch = store->moved_epoch = engine->epoch;
    LIST_INSERT_HEAD(&engine->stores, store, link);
    engine_unlock(engine);
    *made = store;
    return NULL;
}

void tapvm_store_free(tapvm_store *store)
{
    if (!store)
        return;
    if (store->instances)
        fire_last_sizes();
    engine_lock(store->engine);
    LIST_REMOVE(store, link);
    engine_unlock(store->engine);

    for (tapvm_instance *instance = store->instances, *next; instance; instance = next) {
        next = instance->next;
        instance_free(instance);
    }
    definitions_free(store->definitions);
    open_sites_free(store);
    free(store->recorded.frames);
    stack_unmap(store);
    free(store);
}

static void set_limits(tapvm_store *store, uintptr_t stack_limit, uintptr_t watermark)
{
    for (tapvm_instance *instance = store->instances; instance; instance = instance->next) {
        instance->stack_limit = stack_limit;
        instance->watermark = watermark;
    }
}

void store_request(tapvm_store *store, enum store_request request)
{
    atomic_fetch_or(&store->requests, request);
    set_limits(store, TRIPPED_STACK_LIMIT, 0);
}

void store_arm(tapvm_store *store)
{
    uintptr_t watermark = MIN(store->watermark, store->return_barrier);
    set_limits(store, store->native_limit, store->engine->stress_seed ? 0 : watermark);
    /* After the stores, so that a request that came meanwhile is not wiped out. */
    if (store->requests)
        set_limits(store, TRIPPED_STACK_LIMIT, 0);
}

uint32_t store_random(tapvm_store *store, uint32_t bound)
{
    store->random_state = store->random_state * 1664525 + 1013904223;
    return (store->random_state >> 16) % bound;
}

void tapvm_store_interrupt(tapvm_store *store)
{
    store_request(store, REQUEST_INTERRUPT);
}

bool tapvm_store_is_interrupted(const tapvm_store *store)
{
    return atomic_load(&store->requests) & REQUEST_INTERRUPT;
}

void store_park(tapvm_store *store)
{
    atomic_store_explicit(&store->state, STORE_PARKED, memory_order_release);
}

void store_unpark(tapvm_store *store)
{
    store_note_change(store);
    int expected = STORE_PARKED;
    if (atomic_compare_exchange_strong(&store->state, &expected, STORE_RUNNING))
        return;
    /* Its holder has the lock, and releases the store first. */
    engine_lock(store->engine);
    store->state = STORE_RUNNING;
    engine_unlock(store->engine);
}

bool store_hold(tapvm_store *store)
{
    int expected = STORE_PARKED;
    return atomic_compare_exchange_strong(&store->state, &expected, STORE_HELD);
}

void store_release(tapvm_store *store)
{
    store->state = STORE_PARKED;
}
