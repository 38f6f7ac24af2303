/*
 * Keeps from the host a signal that a guest's call raises, since the action for it is the
 * embedder's to choose. It is held back for this thread, and taken if it came.
 */
#ifndef VM_WASI_SIGNALS_H
#define VM_WASI_SIGNALS_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>

static inline sigset_t signal_alone(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

/* Returns the mask for signal_release. */
static inline sigset_t signal_hold(int number)
{
    sigset_t set = signal_alone(number), previous;
    pthread_sigmask(SIG_BLOCK, &set, &previous);
    return previous;
}

/* Keeps errno. */
static inline void signal_release(int number, bool may_have_come, const sigset_t *previous)
{
    int error = errno;
    sigset_t set = signal_alone(number);
    if (may_have_come)
        sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, previous, NULL);
    errno = error;
}

#endif
