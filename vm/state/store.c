/* Requests to a store's thread, and the hand-over of its stack while it waits in the host. */
#include "vm/state/store.h"

#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vm/state/instance.h"

static void set_limits(tapvm_store *store, uintptr_t stack_limit, uintptr_t watermark)
{
    for (tapvm_instance *instance = store->instances; instance; instance = instance->next) {
        atomic_store_explicit(&instance->stack_limit, stack_limit, memory_order_relaxed);
        atomic_store_explicit(&instance->watermark, watermark, memory_order_relaxed);
    }
}

void store_request(tapvm_store *store, enum store_request request)
{
    atomic_fetch_or(&store->requests, request);
    set_limits(store, TRIPPED_STACK_LIMIT, 0);
}

void store_wake(tapvm_store *store)
{
    store->wakeups++;
    syscall(SYS_futex, &store->wakeups, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void store_arm(tapvm_store *store)
{
    uintptr_t watermark = MIN(store->watermark, store->return_barrier);
    bool polls_always = store->heap.exception || store->engine->stress_seed;
    set_limits(store, store->native_limit, polls_always ? 0 : watermark);
    /* An update, like a request's: either this sees that one, or its stores come after these. */
    if (atomic_fetch_or(&store->requests, 0))
        set_limits(store, TRIPPED_STACK_LIMIT, 0);
}

void store_trip_polls(tapvm_store *store)
{
    for (tapvm_instance *instance = store->instances; instance; instance = instance->next)
        atomic_store_explicit(&instance->watermark, 0, memory_order_relaxed);
}

uint32_t store_random(tapvm_store *store, uint32_t bound)
{
    store->random_state = store->random_state * 1664525 + 1013904223;
    return (store->random_state >> 16) % bound;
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
    CHECK(held_locks & LOCK_ENGINE);
    int expected = STORE_PARKED;
    return atomic_compare_exchange_strong(&store->state, &expected, STORE_HELD);
}

void store_release(tapvm_store *store)
{
    store->state = STORE_PARKED;
}

/* Each side writes its own flag and then reads the other's, so at least one sees the other. */
bool store_hold_idle(tapvm_store *store)
{
    CHECK(held_locks & LOCK_ENGINE);
    store->is_read_while_idle = true;
    if (store->state == STORE_IDLE)
        return true;
    store_release_idle(store);
    return false;
}

void store_release_idle(tapvm_store *store)
{
    store->is_read_while_idle = false;
}

void store_start(tapvm_store *store)
{
    store->state = STORE_RUNNING;
    if (store->is_read_while_idle) {
        engine_lock(store->engine);
        engine_unlock(store->engine);
    }
}
