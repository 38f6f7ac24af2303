/*
 * A memory keeps a queue of its waiters. The kernel's futex on the guest's own word would not do:
 * it has no 64-bit form, may wake for no reason, and could not also hear an interrupt. So each
 * waiter sleeps on a word of its store, which a notify and an interrupt both raise.
 *
 * The value is compared under the queue's lock, which a notify takes too, so no wake-up is lost. A
 * waiter takes that lock again before it returns, so its store outlasts the notify that woke it.
 */
#include "vm/runtime/waiting.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

struct waiter {
    TAILQ_ENTRY(waiter) link;
    tapvm_store *store;
    uint64_t address;
    atomic_bool is_notified; /* set under the lock, as it leaves the queue */
};

static bool holds_expected(const struct memory *memory, const tapvm_address_wait *wait)
{
    void *place = memory->base + wait->address;
    return wait->expected == (wait->bytes == sizeof(uint32_t)
                                  ? atomic_load((_Atomic uint32_t *)place)
                                  : atomic_load((_Atomic uint64_t *)place));
}

static void sleep_until_notified(struct waiter *waiter, int64_t timeout_ns)
{
    struct timespec deadline = timespec_from_ns(now_ns() + (uint64_t)timeout_ns);
    tapvm_store *store = waiter->store;
    for (;;) {
        unsigned seen = store->wakeups;
        if (waiter->is_notified || store->requests & REQUEST_INTERRUPT)
            return;
        if (syscall(SYS_futex, &store->wakeups, FUTEX_WAIT_BITSET_PRIVATE, seen,
                    timeout_ns < 0 ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno == ETIMEDOUT)
            return;
    }
}

enum wait_result memory_wait(tapvm_store *store, struct memory *memory,
                             const tapvm_address_wait *wait)
{
    CHECK(!held_locks);
    struct waiter waiter = {.store = store, .address = wait->address};
    pthread_mutex_lock(&memory->waiters_lock);
    bool is_equal = holds_expected(memory, wait);
    if (is_equal)
        TAILQ_INSERT_TAIL(&memory->waiters, &waiter, link);
    pthread_mutex_unlock(&memory->waiters_lock);
    if (!is_equal)
        return WAIT_NOT_EQUAL;

    store->wait = wait;
    store_note_change(store);
    store_park(store);
    sleep_until_notified(&waiter, wait->timeout_ns);
    store_unpark(store);
    store->wait = NULL;

    pthread_mutex_lock(&memory->waiters_lock);
    if (!waiter.is_notified)
        TAILQ_REMOVE(&memory->waiters, &waiter, link);
    pthread_mutex_unlock(&memory->waiters_lock);
    return waiter.is_notified ? WAIT_NOTIFIED : WAIT_TIMED_OUT;
}

uint32_t memory_notify(struct memory *memory, uint64_t address, uint32_t most)
{
    uint32_t count = 0;
    pthread_mutex_lock(&memory->waiters_lock);
    for (struct waiter *waiter = TAILQ_FIRST(&memory->waiters), *next; waiter && count < most;
         waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (waiter->address != address)
            continue;
        TAILQ_REMOVE(&memory->waiters, waiter, link);
        waiter->is_notified = true;
        store_wake(waiter->store);
        count++;
    }
    pthread_mutex_unlock(&memory->waiters_lock);
    return count;
}
