/* An engine: what its modules and stores share. */
#ifndef VM_STATE_ENGINE_H
#define VM_STATE_ENGINE_H

#include <stdatomic.h>
#include <sys/queue.h>

#include <tapvm/tapvm.h>

#include "probes/base/fork_guard.h"
#include "probes/base/lock_order.h"
#include "probes/base/set.h"

struct tapvm_engine {
    tapvm_instrumenter *instrumenter;
    tapvm_engine_options options;
    uint64_t started_ns;
    struct mapping_pool *stacks;   /* may be set before its first store; owned */
    uint32_t stress_seed;          /* not 0: change tiers at random, to test them */
    bool forces_level_2;           /* for tests, whose programs end before they are hot */
    bool collects_always;          /* for tests: at every allocation */
    _Atomic tapvm_tiering tiering; /* becomes INTERPRETED if no code can be loaded */
    atomic_bool lacks_optimiser;   /* LLVM cannot be used */
    atomic_bool deserves_llvm;     /* a function has been hot for long enough to load it */
    _Atomic uint64_t first_hot_ns; /* when a function first deserved compiling */
    _Atomic uint64_t turn_ends_ns; /* of the store that now counts branches */
    /* Raised, under the lock, each time that running frames are asked to move to new code. */
    _Atomic uint64_t epoch;
    _Atomic uint64_t freed_count; /* of compiled code; raised under the lock */

    /* Guards the rest, and every function's versions. */
    pthread_mutex_t lock;
    struct fork_guard fork_guard;
    LIST_HEAD(, tapvm_store) stores;
    struct set type_groups;
    ARRAY(struct defined_type *) types; /* by id */
    struct code *retired;               /* out of use, but perhaps still on some stack */
    LIST_HEAD(, compiled) compiled;
    ARRAY(struct compiled *) compiled_by_address; /* the same, sorted */
    LIST_HEAD(, compiled) retired_compiled;       /* some of the same */
    uint64_t counting_awaited_since_ns, counting_awaited_until_ns;
    struct function *changed; /* those whose compiled code may no longer fit */
    bool has_unpublished;
    char cause[64];           /* of the last invalidation */
    uint64_t published_epoch; /* the last in which frames had to move */
    uint64_t next_sweep_ns;
};

/* Tells the embedder's on_warning, if there is one. Call it with no lock held. */
void engine_warn(const tapvm_engine *engine, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Each warns the first time. Call it with no lock held. */
void engine_stop_compiling(tapvm_engine *engine, const char *problem);
void engine_stop_optimising(tapvm_engine *engine, const char *problem);

static inline void engine_lock(tapvm_engine *engine)
{
    lock_take(&engine->lock, LOCK_ENGINE);
}

static inline void engine_unlock(tapvm_engine *engine)
{
    lock_release(&engine->lock, LOCK_ENGINE);
}

#endif
