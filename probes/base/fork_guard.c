/* Takes every guarded lock before a fork, and frees them in both processes after it. */
#include "probes/base/fork_guard.h"

#include <stdbool.h>
#include <stddef.h>

static pthread_mutex_t guards_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, fork_guard) guards;

void fork_guard_add(struct fork_guard *guard)
{
    pthread_mutex_lock(&guards_lock);
    LIST_INSERT_HEAD(&guards, guard, link);
    pthread_mutex_unlock(&guards_lock);
}

void fork_guard_remove(struct fork_guard *guard)
{
    pthread_mutex_lock(&guards_lock);
    LIST_REMOVE(guard, link);
    pthread_mutex_unlock(&guards_lock);
}

static void take(struct fork_guard *guard)
{
    if (guard->mutex)
        pthread_mutex_lock(guard->mutex);
    else
        pthread_rwlock_wrlock(guard->rwlock);
}

static bool try_to_take(struct fork_guard *guard)
{
    return guard->mutex ? pthread_mutex_trylock(guard->mutex) == 0
                        : pthread_rwlock_trywrlock(guard->rwlock) == 0;
}

static void release(struct fork_guard *guard)
{
    if (guard->mutex)
        pthread_mutex_unlock(guard->mutex);
    else
        pthread_rwlock_unlock(guard->rwlock);
}

/* Goes round the list as a ring. */
static struct fork_guard *next_of(struct fork_guard *guard)
{
    return LIST_NEXT(guard, link) ? LIST_NEXT(guard, link) : LIST_FIRST(&guards);
}

/* It waits only while it holds none of them, so it needs to know nothing of their order. */
static void before_fork(void)
{
    pthread_mutex_lock(&guards_lock);
    for (struct fork_guard *first = LIST_FIRST(&guards), *busy; first; first = busy) {
        take(first);
        for (busy = next_of(first); busy != first && try_to_take(busy);)
            busy = next_of(busy);
        if (busy == first)
            return;
        for (struct fork_guard *held = first; held != busy; held = next_of(held))
            release(held);
    }
}

static void after_fork_in_parent(void)
{
    struct fork_guard *guard;
    LIST_FOREACH(guard, &guards, link)
        release(guard);
    pthread_mutex_unlock(&guards_lock);
}

static void after_fork_in_child(void)
{
    struct fork_guard *guard;
    LIST_FOREACH(guard, &guards, link) {
        /* A rwlock remembers its writer by a thread id, which the child does not have. */
        if (guard->mutex)
            pthread_mutex_unlock(guard->mutex);
        else
            pthread_rwlock_init(guard->rwlock, NULL);
        if (guard->in_child)
            guard->in_child(guard->data);
    }
    pthread_mutex_unlock(&guards_lock);
}

/* Registered early, and so run late: after the host's own handlers, and after the watcher's. */
__attribute__((constructor)) static void handle_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
