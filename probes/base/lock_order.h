/*
 * The order in which a thread may take the locks that nest, and assertions about them. They cost
 * nothing unless TAPVM_CHECKS is 1, as in the sanitized test builds. The essay in
 * vm/tiering/safepoint.c says what each lock is for.
 */
#ifndef PROBES_BASE_LOCK_ORDER_H
#define PROBES_BASE_LOCK_ORDER_H

#include <assert.h>
#include <pthread.h>

#ifndef TAPVM_CHECKS
#define TAPVM_CHECKS 0
#endif
#define CHECK(rule) (TAPVM_CHECKS ? assert(rule) : (void)0)

/* Outermost first. A thread never holds two of one rank. */
enum lock_rank {
    LOCK_LIVE = 1 << 0,
    LOCK_COLLECTING = 1 << 1,
    LOCK_INSTRUMENTER = 1 << 2,
    LOCK_PRECOMPILED = 1 << 3,
    LOCK_ENGINE = 1 << 4,
    LOCK_QUEUE = 1 << 5,
};

/* The ranks that this thread holds. Kept only with the checks on. */
extern __thread unsigned held_locks;

static inline void lock_note_taken(enum lock_rank rank)
{
    CHECK(held_locks < rank);
    if (TAPVM_CHECKS)
        held_locks |= rank;
}

static inline void lock_take(pthread_mutex_t *mutex, enum lock_rank rank)
{
    lock_note_taken(rank);
    pthread_mutex_lock(mutex);
}

static inline void lock_release(pthread_mutex_t *mutex, enum lock_rank rank)
{
    CHECK(held_locks & rank);
    if (TAPVM_CHECKS)
        held_locks &= ~rank;
    pthread_mutex_unlock(mutex);
}

#endif
