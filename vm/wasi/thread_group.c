/*
 * Starts a guest's threads, and ends them together.
 *
 * The first thread to fail becomes the group's *ender*, and its error the outcome. It interrupts
 * every other store, which stops running code and waits on addresses. A thread in a system call
 * needs a signal too, and one that arrives just before the call wakes nothing. So the ender repeats
 * it for as long as any store is parked, or until the host joins the group and takes that over.
 *
 * Each thread joins the one that ended before it, so at most one is left for the host to join.
 */
#include "vm/wasi/thread_group.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "probes/base/error.h"
#include "vm/state/store.h"
#include "vm/wasi/signals.h"

#define MAX_THREAD_ID 0x1fffffff /* a libc keeps the other bits for its locks */
#define SIGNAL_INTERVAL_NS (2 * NS_PER_MS)
/* A guest has joined its thread a moment before that thread gives up its place. */
#define PLACE_PATIENCE_NS (100 * NS_PER_MS)
#define REFUSED_PLACE_PATIENCE_NS NS_PER_MS

struct member {
    LIST_ENTRY(member) link;
    struct thread_group *group;
    struct thread_task task;
    int32_t id;
};

struct thread_group {
    uint32_t max_threads;
    /* The first store's own. Only the ender's trap is passed on. */
    void (*on_trap)(void *data, tapvm_store *store);
    void *on_trap_data;

    pthread_mutex_t lock; /* guards the rest; no other lock is taken under it */
    pthread_cond_t changed;
    tapvm_store *first;          /* NULL once it is freed */
    LIST_HEAD(, member) members; /* those that may still run guest code */
    uint32_t thread_count;       /* those, and the ones that are freeing their stores */
    int32_t last_id;
    bool was_refused, is_joining, has_ended_thread;
    pthread_t ended_thread;
    tapvm_store *ender;
    tapvm_error *outcome;
    tapvm_store *trapped; /* kept for whoever heard of its trap */
};

/* A real-time signal that the host has no use for, or 0. Its handler stays for good. */
static int wake_signal;

static void on_wake_signal(int number)
{
    (void)number;
}

static void choose_wake_signal(void)
{
    for (int number = SIGRTMAX; number >= SIGRTMIN && !wake_signal; number--) {
        struct sigaction old, action = {.sa_handler = on_wake_signal, .sa_flags = SA_ONSTACK};
        if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL &&
            sigaction(number, &action, NULL) == 0)
            wake_signal = number;
    }
}

/* On a thread that spawns. Its children inherit the mask. */
static void accept_wake_signal(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_wake_signal);
    sigset_t set = signal_alone(wake_signal);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void signal_if_parked(const tapvm_store *store)
{
    int state = store->state;
    if (state == STORE_PARKED || state == STORE_HELD)
        tgkill(getpid(), (pid_t)store->thread, wake_signal);
}

static void interrupt_quietly(tapvm_store *store)
{
    store->interrupt_cause = INTERRUPT_BY_SIBLING;
    tapvm_store_interrupt(store);
}

/* From here to `finish`, with the lock held. False once the deadline has passed. */
static bool wait_for_change(struct thread_group *group, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_from_ns(deadline_ns);
    return pthread_cond_timedwait(&group->changed, &group->lock, &deadline) != ETIMEDOUT;
}

static bool becomes_ender(struct thread_group *group, tapvm_store *store)
{
    if (group->ender)
        return group->ender == store;
    group->ender = store;
    if (store != group->first)
        interrupt_quietly(group->first);
    const struct member *member;
    LIST_FOREACH(member, &group->members, link)
        if (member->task.store != store)
            interrupt_quietly(member->task.store);
    return true;
}

static void signal_members(const struct thread_group *group)
{
    const struct member *member;
    LIST_FOREACH(member, &group->members, link)
        signal_if_parked(member->task.store);
}

static void wake_the_others(struct thread_group *group)
{
    while (!group->is_joining) {
        bool first_is_behind =
            group->first->state != STORE_IDLE && tapvm_store_is_interrupted(group->first);
        if (!first_is_behind && LIST_EMPTY(&group->members))
            return;
        if (first_is_behind)
            signal_if_parked(group->first);
        signal_members(group);
        for (uint64_t next_ns = now_ns() + SIGNAL_INTERVAL_NS;
             !group->is_joining && wait_for_change(group, next_ns);)
            continue;
    }
}

/* Takes the error. Returns whether the group keeps the member's store. */
static bool finish(struct member *member, tapvm_error *error)
{
    struct thread_group *group = member->group;
    LIST_REMOVE(member, link);
    if (!error || !becomes_ender(group, member->task.store)) {
        tapvm_error_free(error);
        return false;
    }
    group->outcome = error;
    wake_the_others(group);
    if (!group->on_trap || group->trapped)
        return false;
    group->trapped = member->task.store;
    return true;
}

static void *run_member(void *data)
{
    struct member *member = data;
    struct thread_group *group = member->group;
    tapvm_error *error = member->task.run(&member->task, member->id);
    pthread_mutex_lock(&group->lock);
    bool keeps_store = finish(member, error);
    pthread_mutex_unlock(&group->lock);
    if (!keeps_store)
        tapvm_store_free(member->task.store);
    tapvm_module_free(member->task.module);
    free(member);

    pthread_mutex_lock(&group->lock);
    bool has_previous = group->has_ended_thread;
    pthread_t previous = group->ended_thread;
    group->has_ended_thread = true;
    group->ended_thread = pthread_self();
    group->thread_count--;
    pthread_cond_broadcast(&group->changed);
    pthread_mutex_unlock(&group->lock);
    if (has_previous)
        pthread_join(previous, NULL);
    return NULL;
}

static void hear_trap(void *data, tapvm_store *store)
{
    struct thread_group *group = data;
    pthread_mutex_lock(&group->lock);
    bool is_ender = becomes_ender(group, store);
    pthread_mutex_unlock(&group->lock);
    if (is_ender)
        group->on_trap(group->on_trap_data, store);
}

static void listen_for_trap(struct thread_group *group, tapvm_store *store)
{
    store->on_trap = group->on_trap ? hear_trap : NULL;
    store->on_trap_data = group;
}

static int32_t unused_id(struct thread_group *group)
{
    for (;;) {
        group->last_id = group->last_id % MAX_THREAD_ID + 1;
        const struct member *member;
        LIST_FOREACH(member, &group->members, link)
            if (member->id == group->last_id)
                break;
        if (!member)
            return group->last_id;
    }
}

/* With the lock held. */
static tapvm_error *start_member(struct thread_group *group, struct member *member, int32_t *id)
{
    uint64_t deadline_ns =
        now_ns() + (group->was_refused ? REFUSED_PLACE_PATIENCE_NS : PLACE_PATIENCE_NS);
    while (group->thread_count == group->max_threads && wait_for_change(group, deadline_ns))
        continue;
    if (group->ender)
        return tapvm_error_new(TAPVM_ERROR_KILLED, "the guest is ending");
    group->was_refused = group->thread_count == group->max_threads;
    if (group->was_refused)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "it has reached its limit of %u",
                               group->max_threads);
    *id = member->id = unused_id(group);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, run_member, member);
    if (errno)
        return error_from_errno("the system refused");
    LIST_INSERT_HEAD(&group->members, member, link);
    group->thread_count++;
    return NULL;
}

tapvm_error *thread_group_spawn(struct thread_group *group, struct thread_task task, int32_t *id)
{
    accept_wake_signal();
    listen_for_trap(group, task.store);
    struct member *member = malloc(sizeof(*member));
    tapvm_error *error = error_out_of_memory();
    if (member) {
        *member = (struct member){.group = group, .task = task};
        pthread_mutex_lock(&group->lock);
        error = start_member(group, member, id);
        pthread_mutex_unlock(&group->lock);
    }
    if (error) {
        free(member);
        tapvm_store_free(task.store);
        tapvm_module_free(task.module);
    }
    return error; /* NOLINT(clang-analyzer-unix.Malloc): a started thread owns `member` */
}

tapvm_error *thread_group_join(struct thread_group *group, tapvm_error *outcome)
{
    tapvm_store *first = group->first;
    if (!first)
        return outcome;
    pthread_mutex_lock(&group->lock);
    bool is_ender = becomes_ender(group, first);
    group->is_joining = true;
    pthread_cond_broadcast(&group->changed);
    while (group->thread_count) {
        signal_members(group);
        for (uint64_t next_ns = now_ns() + SIGNAL_INTERVAL_NS;
             group->thread_count && wait_for_change(group, next_ns);)
            continue;
    }
    pthread_mutex_unlock(&group->lock);
    if (group->has_ended_thread)
        pthread_join(group->ended_thread, NULL);
    if (!is_ender) {
        tapvm_error_free(outcome);
        outcome = group->outcome;
        /* An idle store has not used up its interrupt. */
        first->interrupt_cause = NULL;
        atomic_fetch_and(&first->requests, ~(unsigned)REQUEST_INTERRUPT);
    }
    group->has_ended_thread = group->is_joining = false;
    group->ender = NULL;
    return outcome;
}

static void leave_first(void *data)
{
    struct thread_group *group = data;
    tapvm_error_free(thread_group_join(group, NULL));
    tapvm_store_free(group->trapped);
    group->first->before_free = NULL;
    group->first = NULL;
}

struct thread_group *thread_group_new(tapvm_store *first, uint32_t max_threads)
{
    struct thread_group *group = malloc(sizeof(*group));
    if (!group)
        return NULL;
    *group = (struct thread_group){.max_threads = max_threads,
                                   .on_trap = first->on_trap,
                                   .on_trap_data = first->on_trap_data,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .first = first};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&group->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    listen_for_trap(group, first);
    first->before_free = leave_first;
    first->before_free_data = group;
    return group;
}

void thread_group_free(struct thread_group *group)
{
    if (!group)
        return;
    if (group->first)
        leave_first(group);
    pthread_cond_destroy(&group->changed);
    pthread_mutex_destroy(&group->lock);
    free(group);
}
