/*
 * Locks that fork() must not catch in another thread's hands. It takes all of them first, so that
 * the child finds each one free, and what it guards whole.
 */
#ifndef PROBES_BASE_FORK_GUARD_H
#define PROBES_BASE_FORK_GUARD_H

#include <pthread.h>
#include <sys/queue.h>

struct fork_guard {
    pthread_mutex_t *mutex; /* one of these two */
    pthread_rwlock_t *rwlock;
    /* May be NULL. The child has one thread, and this takes no lock. */
    void (*in_child)(void *data);
    void *data;
    LIST_ENTRY(fork_guard) link;
};

/* The guard stays where it is meanwhile. Hold no guarded lock when calling either. */
void fork_guard_add(struct fork_guard *guard);
void fork_guard_remove(struct fork_guard *guard);

/* For a lock that the process has one of. The arguments set members of its guard. */
#define STATIC_FORK_GUARD(...)                                                                     \
    __attribute__((constructor)) static void add_static_fork_guard(void)                           \
    {                                                                                              \
        static struct fork_guard guard = {__VA_ARGS__};                                            \
        fork_guard_add(&guard);                                                                    \
    }

#endif
