/* An engine: what its modules and stores share. */
#ifndef VM_RUNTIME_ENGINE_H
#define VM_RUNTIME_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include <tapvm/tapvm.h>

struct tapvm_engine {
    tapvm_instrumenter *instrumenter;
    /* Raised, under the lock, each time that running frames are asked to move to new code. */
    _Atomic uint64_t epoch;
    atomic_uint switches; /* what tapvm_engine_update has turned on */

    /* Guards the rest, and every function's versions. Never held while calling the framework. */
    pthread_mutex_t lock;
    LIST_HEAD(, tapvm_store) stores;
    void *signatures;     /* a tsearch tree */
    struct code *retired; /* out of use, but perhaps still on some stack */
    bool has_unpublished;
    uint64_t next_sweep_ns;
};

static inline void engine_lock(tapvm_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
}

static inline void engine_unlock(tapvm_engine *engine)
{
    pthread_mutex_unlock(&engine->lock);
}

#endif
