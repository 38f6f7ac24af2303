/*
 * One thread works through the list while the caller waits. Whenever the list stands still, another
 * thread takes over the rest. A thread that is blocked is left behind, and ends when its read does.
 */
#include "bpf/tapstat/target/vm_search.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/command/file_identity.h"
#include "probes/control/client.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define TAKE_OVER_NS (10 * NS_PER_MS)
#define STACK_BYTES (256 << 10)

/* One call's work. The last of its users frees it. */
struct job {
    struct lookup *lookups; /* NULL once the caller has stopped waiting */
    size_t count, next, running;
    size_t users;
    bool opens_files;
};

/* On a thread's stack, and in the list while that thread reads the process. */
struct reading {
    pid_t pid;
    struct reading *next;
};

/* The lock guards every job, its lookups, and the list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t thread_ended = PTHREAD_COND_INITIALIZER;
static struct reading *readings;

static struct reading **find_reading(pid_t pid)
{
    struct reading **link = &readings;
    while (*link && (*link)->pid != pid)
        link = &(*link)->next;
    return link;
}

/* Only the wait matters here: attaching meets any failure again, and reports it. */
static void wait_for_file(const char *path)
{
    struct file_identity identity;
    if (!identify_path(path, &identity) || !identity.is_regular)
        return;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
}

/* Lets go of the lock meanwhile. */
static void look_up(struct job *job, size_t index)
{
    struct reading reading = {job->lookups[index].pid, readings};
    if (*find_reading(reading.pid))
        return;
    readings = &reading;
    job->running++;
    pthread_mutex_unlock(&lock);

    struct control_location location;
    tapvm_error *error = control_locate(reading.pid, &location);
    if (!error && job->opens_files)
        wait_for_file(location.file);

    pthread_mutex_lock(&lock);
    job->running--;
    *find_reading(reading.pid) = reading.next;
    if (job->lookups)
        job->lookups[index] = (struct lookup){reading.pid, true, error};
    else
        tapvm_error_free(error);
}

static void leave(struct job *job)
{
    if (--job->users == 0)
        free(job);
    pthread_mutex_unlock(&lock);
}

static void *work(void *context)
{
    struct job *job = context;
    /* Even SIGKILL may not end a blocked thread, and its descriptors would keep the probes on. */
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
    pthread_mutex_lock(&lock);
    while (job->lookups && job->next < job->count)
        look_up(job, job->next++);
    pthread_cond_signal(&thread_ended);
    leave(job);
    return NULL;
}

static tapvm_error *add_thread(struct job *job)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int failure = pthread_attr_setsigmask_np(&attributes, &all);
    if (!failure)
        failure = pthread_create(&thread, &attributes, work, job);
    pthread_attr_destroy(&attributes);
    job->users += !failure;
    errno = failure;
    return failure ? error_from_errno("no memory or no thread is left to scan with") : NULL;
}

/* False once the deadline has passed. */
static bool wait_until(uint64_t deadline_ns)
{
    struct timespec deadline = timespec_from_ns(deadline_ns);
    return pthread_cond_clockwait(&thread_ended, &lock, CLOCK_MONOTONIC, &deadline) == 0;
}

tapvm_error *lookups_run(struct lookup *lookups, size_t count, bool opens_files)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return error_out_of_memory();
    *job = (struct job){.lookups = lookups, .count = count, .users = 1, .opens_files = opens_files};
    tapvm_error *error = NULL;
    pthread_mutex_lock(&lock);
    for (size_t reached = 0; !error && job->next < count;) {
        /* A thread that has not even begun is short of a CPU, and another would be too. */
        if (job->next == reached && job->running == job->users - 1)
            error = add_thread(job);
        reached = job->next;
        wait_until(now_ns() + TAKE_OVER_NS);
    }
    uint64_t deadline_ns = now_ns() + LOOKUP_LIMIT_SECONDS * NS_PER_S;
    while (job->running > 0 && wait_until(deadline_ns))
        continue;
    if (job->next == count) {
        tapvm_error_free(error);
        error = NULL;
    }
    job->lookups = NULL;
    leave(job);
    return error;
}
