/* A thread that is late is left behind, and cleans up after itself if it ever ends. */
#include "bpf/tapstat/os/errand.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

struct errand {
    void (*work)(void *data), (*discard)(void *data);
    void *data;
    int kept;
    atomic_bool is_decided; /* by the thread as it ends, or by the caller as it gives up */
};

static void *run(void *context)
{
    struct errand *errand = context;
    /* Even SIGKILL may not end a blocked thread, and its descriptors would keep the probes on. */
    unsigned kept = (unsigned)MAX(errand->kept, STDERR_FILENO);
    if (close_range(kept + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        close_range(STDERR_FILENO + 1, kept - 1, 0);
    errand->work(errand->data);
    if (atomic_exchange(&errand->is_decided, true)) {
        errand->discard(errand->data);
        free(errand);
    }
    return NULL;
}

static int start(pthread_t *thread, struct errand *errand)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, errand);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

tapvm_error *errand_run(void (*work)(void *data), void (*discard)(void *data), void *data, int kept,
                        unsigned limit_seconds)
{
    struct errand *errand = malloc(sizeof *errand);
    if (errand)
        *errand = (struct errand){work, discard, data, kept, false};
    pthread_t thread;
    int failure = errand ? start(&thread, errand) : ENOMEM;
    if (failure) {
        free(errand);
        discard(data);
        errno = failure;
        return error_from_errno("cannot start a thread");
    }
    struct timespec deadline = timespec_from_ns(now_ns() + limit_seconds * NS_PER_S);
    if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) != 0) {
        if (!atomic_exchange(&errand->is_decided, true)) {
            pthread_detach(thread);
            return tapvm_error_new(TAPVM_ERROR_LIMIT, "reading it took over %u seconds",
                                   limit_seconds);
        }
        pthread_join(thread, NULL);
    }
    free(errand);
    return NULL;
}
