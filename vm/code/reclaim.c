/* Epochs: publishing new code, and freeing retired code. */
#include "vm/code/reclaim.h"

#include <sys/param.h>

#include "probes/base/clock.h"
#include "vm/code/versions.h"
#include "vm/code/walk.h"

/* Code can stay pinned for ever, under a main loop. Asking about it again must stay cheap. */
#define RETRY_PINNED_NS (2 * NS_PER_S)

static void start_epoch(tapvm_engine *engine)
{
    CHECK(held_locks & LOCK_ENGINE);
    engine->next_sweep_ns = now_ns() + RETRY_PINNED_NS;
    engine->epoch++;
    tapvm_store *store;
    LIST_FOREACH(store, &engine->stores, link)
        store_request(store, REQUEST_CATCH_UP);
}

void store_pin_code(tapvm_store *store, uint64_t epoch)
{
    for (struct walk walk = walk_from(store_top(store)); walk_next(&walk);) {
        struct code *code = walk.compiled ? NULL : frame_code(walk.frame);
        if (code)
            code->pinned_epoch = MAX(code->pinned_epoch, epoch);
        if (walk.compiled)
            walk.compiled->pinned_epoch = MAX(walk.compiled->pinned_epoch, epoch);
    }
    store->seen_epoch = epoch;
}

void store_find_watermark(tapvm_store *store)
{
    store->watermark = UINTPTR_MAX;
    engine_lock(store->engine);
    for (struct walk walk = walk_from(store_top(store)); walk_next(&walk);) {
        if (walk.compiled && !compiled_fits(walk.compiled)) {
            store->watermark = (uintptr_t)walk.link->caller;
            break;
        }
    }
    engine_unlock(store->engine);
}

static uint64_t oldest_epoch_in_use(tapvm_engine *engine)
{
    uint64_t oldest = engine->epoch;
    tapvm_store *store;
    LIST_FOREACH(store, &engine->stores, link) {
        if (store->seen_epoch < engine->epoch && store_hold(store)) {
            store_pin_code(store, engine->epoch);
            store_release(store);
        }
        if (store->state != STORE_IDLE)
            oldest = MIN(oldest, store->seen_epoch);
    }
    return oldest;
}

static void sweep(tapvm_engine *engine)
{
    if (!engine->retired && LIST_EMPTY(&engine->retired_compiled))
        return;
    uint64_t oldest = oldest_epoch_in_use(engine);
    compiled_sweep(engine, oldest);
    for (struct code **link = &engine->retired; *link;) {
        struct code *code = *link;
        if (code->retired_epoch <= oldest && code->pinned_epoch < oldest) {
            *link = code->next_retired;
            version_free(code);
        } else {
            link = &code->next_retired;
        }
    }
}

void engine_publish(tapvm_engine *engine)
{
    engine_lock(engine);
    if (engine->has_unpublished) {
        compiled_apply_changes(engine);
        engine->has_unpublished = false;
        start_epoch(engine);
        engine->published_epoch = engine->epoch;
        sweep(engine);
    }
    engine_unlock(engine);
}

void engine_sweep(tapvm_engine *engine)
{
    engine_lock(engine);
    sweep(engine);
    if ((engine->retired || !LIST_EMPTY(&engine->retired_compiled)) &&
        now_ns() >= engine->next_sweep_ns)
        start_epoch(engine);
    engine_unlock(engine);
}

uint32_t engine_stores_behind(tapvm_engine *engine)
{
    uint32_t count = 0;
    engine_lock(engine);
    tapvm_store *store;
    LIST_FOREACH(store, &engine->stores, link)
        count += store->state == STORE_RUNNING && store->moved_epoch < engine->published_epoch;
    engine_unlock(engine);
    return count;
}
