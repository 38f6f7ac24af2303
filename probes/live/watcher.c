/* The watcher thread, and its life among the process's engines, forks and exit. */
#include "probes/live/watcher.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/control/launch.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/perf_map_file.h"
#include "probes/live/engines/selections.h"
#include "probes/live/engines/states.h"
#include "probes/live/requests/control_sessions.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

/*
 * Waking is nearly all that an idle round costs: 50 to 85 microseconds in a virtual machine.
 * This period keeps that near 0.1% of a core, and still brings a probe alive within 100 ms.
 */
#define IDLE_ROUND_NS (90 * NS_PER_MS)
/* Two of these make the shortest period of the batches. */
#define BATCHING_ROUND_NS (50 * NS_PER_MS)
/* While a tracer waits for counting to start. */
#define WAITING_ROUND_NS (10 * NS_PER_MS)
#define ROUNDS_PER_DOOR_CHECK 14
/* Exit waits for a batch in progress, but not for ever: this very thread may hold the lock. */
#define EXIT_WAIT_SECONDS 2

/* Written under the engines' lock. A forked child starts with both false. */
static atomic_bool watching;
static bool exiting;

/* Whether this process is done with its launch handshake. Threads that come meanwhile wait. */
static atomic_bool announced;
static bool has_knocked; /* under announce_lock */
static pthread_mutex_t announce_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t next_round_ns(void)
{
    return now_ns() + (engines_have_batches() ? BATCHING_ROUND_NS : IDLE_ROUND_NS);
}

static void *watch(void *unused)
{
    (void)unused;
    prctl(PR_SET_NAME, "tapvm-watcher");
    uint64_t round_due_ns = next_round_ns();
    for (uint64_t round = 1;; round++) {
        do
            sessions_serve(round_due_ns);
        while (now_ns() < round_due_ns);
        round_due_ns = next_round_ns();

        lock_take(&engines_lock, LOCK_LIVE);
        if (round % ROUNDS_PER_DOOR_CHECK == 0)
            tapvm_error_free(sessions_open_door());
        if (!exiting)
            engines_tick();
        if (!exiting && engines_are_incomplete())
            round_due_ns = now_ns() + WAITING_ROUND_NS;
        lock_release(&engines_lock, LOCK_LIVE);
    }
    return NULL;
}

static tapvm_error *start_watcher(void)
{
    if (watching)
        return NULL;
    tapvm_error *error = sessions_open_door();
    if (error)
        return error;

    /* The thread inherits this mask, and so never takes a signal that was meant for the host. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, watch, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        sessions_close_all();
        errno = failure;
        return error_from_errno("cannot start the watcher thread");
    }
    pthread_detach(thread);
    watching = true;
    return NULL;
}

static void before_fork(void)
{
    lock_take(&engines_lock, LOCK_LIVE);
}

static void after_fork_in_parent(void)
{
    lock_release(&engines_lock, LOCK_LIVE);
}

/* The child gets a watcher and a door of its own only if it goes on to use an engine. */
static void after_fork_in_child(void)
{
    selections_after_fork_in_child();
    sessions_close_all();
    perf_map_after_fork_in_child();
    engines_after_fork_in_child();
    watching = false;
    exiting = false;
    announced = false;
    has_knocked = false;
    pthread_mutex_init(&announce_lock, NULL);
    lock_release(&engines_lock, LOCK_LIVE);
}

static int fork_handlers_failure;

static void add_fork_handlers(void)
{
    fork_handlers_failure = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static bool handle_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handlers);
    return !fork_handlers_failure;
}

static bool lock_in_time(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_WAIT_SECONDS;
    if (pthread_mutex_timedlock(&engines_lock, &deadline) != 0)
        return false;
    lock_note_taken(LOCK_LIVE);
    return true;
}

static void wait_for_tracers(enum wait_occasion occasion)
{
    if (!sessions_may_linger() || !lock_in_time())
        return;
    sessions_linger(occasion);
    lock_release(&engines_lock, LOCK_LIVE);
}

void live_linger(void)
{
    wait_for_tracers(WAIT_BEFORE_UNLOAD);
}

void live_hold_memories(void)
{
    wait_for_tracers(WAIT_FOR_MEMORIES);
}

void live_hold_load(bool has_unread_links)
{
    wait_for_tracers(has_unread_links ? WAIT_AFTER_LINKED_LOAD : WAIT_AFTER_LOAD);
}

/* For a host that exits with its engines alive. */
__attribute__((destructor)) static void fire_last_batch(void)
{
    if (!watching || !lock_in_time())
        return;
    if (engines_at(0))
        sessions_linger(WAIT_BEFORE_UNLOAD);
    if (engines_at(0) && engines_have_batches())
        engines_fire_batch();
    exiting = true;
    lock_release(&engines_lock, LOCK_LIVE);
}

tapvm_error *live_register(tapvm_instrumenter *instrumenter)
{
    if (!handle_forks())
        return error_out_of_memory();

    lock_take(&engines_lock, LOCK_LIVE);
    tapvm_error *error = start_watcher();
    if (!error)
        error = engines_add(instrumenter);
    lock_release(&engines_lock, LOCK_LIVE);
    return error;
}

void live_unregister(tapvm_instrumenter *instrumenter)
{
    lock_take(&engines_lock, LOCK_LIVE);
    if (watching && engines_have_batches())
        engines_fire_batch();
    engines_remove(instrumenter);
    lock_release(&engines_lock, LOCK_LIVE);
}

tapvm_error *live_enable_perf_map(void)
{
    if (!handle_forks())
        return error_out_of_memory();
    lock_take(&engines_lock, LOCK_LIVE);
    tapvm_error *error = perf_map_enable();
    lock_release(&engines_lock, LOCK_LIVE);
    return error;
}

void live_fire_last_sizes(void)
{
    /* A host may make a store for each request. Guarded by the engines' lock. */
    static uint64_t allowed_ns;
    if (!(usdt_attached() & SIZE_PROBES))
        return;
    lock_take(&engines_lock, LOCK_LIVE);
    if (watching && !exiting && now_ns() >= allowed_ns) {
        engines_fire_batch();
        allowed_ns = now_ns() + NS_PER_S;
    }
    lock_release(&engines_lock, LOCK_LIVE);
}

/*
 * The watcher answers the launching tracer while this thread waits for it. A tracer that took a
 * selection gets a second turn, after the first module has loaded, to learn what that matches.
 */
static void announce(void)
{
    pthread_mutex_lock(&announce_lock);
    if (!announced) {
        lock_take(&engines_lock, LOCK_LIVE);
        /* It can fail only in a forked child, whose guest should run all the same. */
        tapvm_error_free(start_watcher());
        lock_release(&engines_lock, LOCK_LIVE);
        launch_announce(LAUNCH_WAIT_SECONDS * NS_PER_S);
        lock_take(&engines_lock, LOCK_LIVE);
        announced = has_knocked || selections_count() == 0;
        lock_release(&engines_lock, LOCK_LIVE);
        has_knocked = true;
    }
    pthread_mutex_unlock(&announce_lock);
}

void live_catch_up(void)
{
    if (!announced)
        announce();
    if (engines_are_in_sync())
        return;
    lock_take(&engines_lock, LOCK_LIVE);
    engines_sync();
    lock_release(&engines_lock, LOCK_LIVE);
}
