/* Changes rosters, and tracks which threads are walking them. */
#include "probes/core/roster.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "probes/base/clock.h"

#define FIRST_PAUSE_NS UINT64_C(10000)
#define LONGEST_PAUSE_NS NS_PER_MS

/* A thread that has walked a roster. All but its holds are guarded by walkers_lock. */
struct walker {
    struct hold outermost;
    LIST_ENTRY(walker) link;
    const struct observer *awaited; /* while it is in observer_finish */
    bool waits_for_caller;          /* scratch of mark_those_waiting_for */
};

/* Of the process rather than an engine, since one engine's callback may run another's guest. */
static pthread_mutex_t walkers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, walker) walkers;
static pthread_key_t walker_key;
static bool has_walker_key;

static __thread struct walker *this_walker;
__thread struct hold *free_hold;

static void forget_walker(void *data)
{
    struct walker *walker = data;
    pthread_mutex_lock(&walkers_lock);
    LIST_REMOVE(walker, link);
    pthread_mutex_unlock(&walkers_lock);
    for (struct hold *hold = walker->outermost.deeper, *deeper; hold; hold = deeper) {
        deeper = hold->deeper;
        free(hold);
    }
    free(walker);
    this_walker = NULL;
    free_hold = NULL;
}

/* The other threads do not exist in a child, so nothing there may wait for them. */
static void keep_only_this_walker(void)
{
    pthread_mutex_init(&walkers_lock, NULL);
    LIST_INIT(&walkers);
    if (this_walker)
        LIST_INSERT_HEAD(&walkers, this_walker, link);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, keep_only_this_walker);
}

static bool enrol_this_thread(void)
{
    struct walker *walker = calloc(1, sizeof *walker);
    if (!walker)
        return false;
    pthread_mutex_lock(&walkers_lock);
    if (!has_walker_key)
        has_walker_key = pthread_key_create(&walker_key, forget_walker) == 0;
    bool enrolled = has_walker_key && pthread_setspecific(walker_key, walker) == 0;
    if (enrolled)
        LIST_INSERT_HEAD(&walkers, walker, link);
    pthread_mutex_unlock(&walkers_lock);
    if (!enrolled) {
        free(walker);
        return false;
    }
    this_walker = walker;
    free_hold = &walker->outermost;
    return true;
}

struct hold *hold_prepare(void)
{
    if (!free_hold && !enrol_this_thread())
        return NULL;
    if (!free_hold->deeper)
        free_hold->deeper = calloc(1, sizeof(struct hold));
    return free_hold->deeper ? free_hold : NULL;
}

/* `held` is a roster or an observer. */
static bool walker_holds(const struct walker *walker, const void *held)
{
    for (const struct hold *hold = &walker->outermost; hold; hold = hold->deeper) {
        const struct roster *roster = hold->roster;
        if (!roster)
            break;
        if (roster == held || hold->observer == held)
            return true;
    }
    return false;
}

static void observer_release(struct observer *observer)
{
    if (atomic_fetch_sub(&observer->references, 1) == 1)
        free(observer);
}

static void roster_free(struct roster *roster)
{
    for (uint32_t i = 0; roster && i < roster->count; i++)
        observer_release(roster->entries[i]);
    free(roster);
}

static void append(struct roster *roster, struct observer *observer)
{
    uint32_t count = atomic_load_explicit(&roster->count, memory_order_relaxed);
    atomic_fetch_add(&observer->references, 1);
    roster->entries[count] = observer;
    atomic_store_explicit(&roster->count, count + 1, memory_order_release);
}

/* Replaces the roster by one of this capacity, without the entries that are gone. */
static bool rebuild(roster_slot *slot, uint32_t capacity, struct roster **retired)
{
    struct roster *old = *slot;
    struct roster *fresh = NULL;
    if (capacity) {
        fresh = calloc(1, sizeof *fresh + capacity * sizeof(struct observer *));
        if (!fresh)
            return false;
        fresh->capacity = capacity;
        for (uint32_t i = 0; old && i < old->count; i++)
            if (!old->entries[i]->gone)
                append(fresh, old->entries[i]);
    }
    atomic_store(slot, fresh);
    if (old) {
        old->next_retired = *retired;
        *retired = old;
    }
    return true;
}

bool roster_add(roster_slot *slot, struct observer *observer, struct roster **retired)
{
    const struct roster *roster = *slot;
    if (!roster || roster->count == roster->capacity) {
        uint32_t present = roster ? roster->count - roster->gone_count : 0;
        if (!rebuild(slot, 2 * present + 1, retired))
            return false;
    }
    append(*slot, observer);
    return true;
}

void roster_note_gone(roster_slot *slot, struct roster **retired)
{
    struct roster *roster = *slot;
    /* Without memory the entry stays, and walks skip it. */
    if (2 * ++roster->gone_count >= roster->count)
        rebuild(slot, roster->count - roster->gone_count, retired);
}

static bool is_walked(const struct roster *roster)
{
    const struct walker *walker;
    LIST_FOREACH(walker, &walkers, link) {
        if (walker_holds(walker, roster))
            return true;
    }
    return false;
}

void roster_sweep(struct roster **retired)
{
    if (!*retired)
        return;
    pthread_mutex_lock(&walkers_lock);
    while (*retired) {
        struct roster *roster = *retired;
        if (is_walked(roster)) {
            retired = &roster->next_retired;
        } else {
            *retired = roster->next_retired;
            roster_free(roster);
        }
    }
    pthread_mutex_unlock(&walkers_lock);
}

void roster_clear(roster_slot *slot)
{
    roster_free(atomic_exchange(slot, NULL));
}

bool observer_dismiss(struct observer *observer)
{
    if (atomic_exchange(&observer->gone, true))
        return false;
    atomic_fetch_add(&observer->references, 1);
    return true;
}

/* Whether a thread marked as waiting for the caller, or an unmarked one, holds the observer. */
static bool is_held(const struct observer *observer, bool by_marked)
{
    const struct walker *walker;
    LIST_FOREACH(walker, &walkers, link) {
        if (walker->waits_for_caller == by_marked && walker_holds(walker, observer))
            return true;
    }
    return false;
}

/* Marks the caller, and each thread that cannot go on until a marked one does. */
static void mark_those_waiting_for(const struct walker *caller)
{
    struct walker *walker;
    LIST_FOREACH(walker, &walkers, link) {
        walker->waits_for_caller = walker == caller;
    }
    for (bool grew = true; grew;) {
        grew = false;
        LIST_FOREACH(walker, &walkers, link) {
            if (!walker->waits_for_caller && walker->awaited && is_held(walker->awaited, true))
                walker->waits_for_caller = grew = true;
        }
    }
}

static bool must_wait_for(const struct observer *observer)
{
    pthread_mutex_lock(&walkers_lock);
    mark_those_waiting_for(this_walker);
    bool wait = is_held(observer, false);
    if (this_walker)
        this_walker->awaited = wait ? observer : NULL;
    pthread_mutex_unlock(&walkers_lock);
    return wait;
}

/* It polls, so that leaving a callback costs a guest thread no more than a store. */
void observer_finish(struct observer *observer)
{
    for (uint64_t pause_ns = FIRST_PAUSE_NS; must_wait_for(observer);) {
        sleep_ns(pause_ns);
        if (pause_ns < LONGEST_PAUSE_NS)
            pause_ns *= 2;
    }
    observer_release(observer);
}
