/*
 * Rosters: lists of observers that guest threads walk without a lock while others change them.
 *
 * A walking thread announces the roster that it reads and the observer that it calls (hazard
 * pointers). The first keeps a replaced roster from being freed. The second lets whoever removes an
 * observer wait for that observer's callbacks alone, however long any other callback runs.
 */
#ifndef PROBES_CORE_ROSTER_H
#define PROBES_CORE_ROSTER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of a tracer, instrument, prober, listener or tag trap, which is one malloc. */
struct observer {
    uint64_t serial;        /* rises in order of attaching, from 1 */
    unsigned interests;     /* bits that the kind of observer defines */
    atomic_bool gone;       /* once set, no new callback begins */
    atomic_uint references; /* one for each roster that lists it */
};

/* Entries are only ever appended, in order of serial. Removal marks them, or replaces the whole. */
struct roster {
    struct roster *next_retired;
    uint32_t capacity;
    uint32_t gone_count;
    atomic_uint count; /* released after its entry is written */
    struct observer *entries[];
};

/* NULL is the empty roster. */
typedef _Atomic(struct roster *) roster_slot;

/* Writers take turns under a lock of their own. Replaced rosters go onto the list `retired`. */
bool roster_add(roster_slot *slot, struct observer *observer, struct roster **retired);
/* One more entry is gone. Never fails. */
void roster_note_gone(roster_slot *slot, struct roster **retired);
/* Frees the retired rosters that no thread is walking. */
void roster_sweep(struct roster **retired);
/* Nobody may be walking it. */
void roster_clear(roster_slot *slot);

/*
 * Marks the observer as gone, and keeps it allocated until observer_finish. False if it was gone
 * already, which its own callbacks on several threads may find.
 */
bool observer_dismiss(struct observer *observer);
/*
 * Waits until no other thread is in one of its callbacks, except threads that are themselves
 * waiting here for the caller. Hold no lock.
 */
void observer_finish(struct observer *observer);

/* One level of a thread's nested walks. Only that thread writes it. */
struct hold {
    _Atomic(struct roster *) roster;
    _Atomic(struct observer *) observer;
    _Atomic(struct hold *) deeper;
};

struct walk {
    struct hold *hold;
    struct observer **next, **end;
    uint64_t newest;
    unsigned interests;
};

/* Where this thread's next walk announces itself. NULL until it is first needed. */
extern __thread struct hold *free_hold;

/* Makes free_hold and the level below it exist. NULL without memory. */
struct hold *hold_prepare(void);

static inline struct observer *walk_next(struct walk *walk)
{
    struct hold *hold = walk->hold;
    while (walk->next < walk->end && (*walk->next)->serial <= walk->newest) {
        struct observer *observer = *walk->next++;
        if (!(observer->interests & walk->interests))
            continue;
        /* Sequentially consistent: either this sees `gone`, or observer_finish sees the hold. */
        atomic_store(&hold->observer, observer);
        if (!atomic_load(&observer->gone))
            return observer;
    }
    atomic_store_explicit(&hold->observer, NULL, memory_order_release);
    atomic_store_explicit(&hold->roster, NULL, memory_order_release);
    free_hold = hold;
    return NULL;
}

static inline struct observer *walk_first(struct walk *walk, roster_slot *slot, unsigned interests,
                                          uint64_t newest)
{
    struct roster *roster = atomic_load_explicit(slot, memory_order_relaxed);
    if (!roster)
        return NULL;
    struct hold *hold = free_hold;
    if (!hold || !atomic_load_explicit(&hold->deeper, memory_order_relaxed))
        hold = hold_prepare();
    if (!hold)
        return NULL;
    free_hold = atomic_load_explicit(&hold->deeper, memory_order_relaxed);

    struct roster *announced;
    do {
        announced = roster;
        atomic_store(&hold->roster, announced);
        roster = atomic_load(slot);
    } while (roster != announced);

    *walk = (struct walk){.hold = hold, .newest = newest, .interests = interests};
    if (roster) {
        walk->next = roster->entries;
        walk->end = walk->next + atomic_load_explicit(&roster->count, memory_order_acquire);
    }
    return walk_next(walk);
}

/*
 * Runs its body for each observer that has one of `interests` and a serial up to `newest`. The body
 * may do anything but leave the loop early.
 */
#define ROSTER_FOREACH(type, name, walk, slot, interests, newest)                                  \
    for (__typeof__(type) *(name) = (void *)walk_first(walk, slot, interests, newest); (name);     \
         (name) = (void *)walk_next(walk))

#endif
