/*
 * Linear memory. It reserves every address that an access can form, so it never moves and an access
 * needs no bounds check: beyond the current size it faults.
 *
 * A 32-bit memory reserves 8 GiB, for a 32-bit index plus a 32-bit offset. For a 64-bit memory,
 * every tier first clamps the index and the offset to MEMORY64_MAX_BYTES, which is past the end of
 * any memory, and the reservation is twice that.
 *
 * A memory is counted, and belongs to no store: each instance that uses it holds a reference. Any
 * thread may call these functions.
 */
#ifndef VM_STATE_LINEAR_MEMORY_H
#define VM_STATE_LINEAR_MEMORY_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "vm/module/wasm_module.h"

#define MEMORY_GROW_FAILED UINT64_MAX

struct memory_template;

struct memory {
    uint8_t *base;
    _Atomic uint64_t size_bytes; /* only rises, under `growth_lock`, once the pages are mapped */
    uint64_t limit_bytes;        /* the least of its own maximum and its maker's */
    const uint32_t *watchers;    /* see memories_count_watchers; for compiled code */
    struct wasm_limits declared;
    atomic_size_t references;
    pthread_mutex_t growth_lock; /* no other lock is taken under it */
    /* The one instance whose reports include it, so that it is counted once; or NULL. */
    _Atomic(const tapvm_instance *) reporter;
    pthread_mutex_t waiters_lock;     /* no other lock is taken under this one either */
    TAILQ_HEAD(, waiter) waiters;     /* see vm/runtime/waiting.c */
    struct memory_template *template; /* to which its reservation goes back; or NULL */
};

/* The caller has the one reference. `template` may be NULL. */
tapvm_error *memory_new(struct wasm_limits limits, uint64_t max_bytes,
                        struct memory_template *template, struct memory **made);
struct memory *memory_retain(struct memory *memory);
/* Accepts NULL. */
void memory_release(struct memory *memory);

/* Returns the old size in bytes; or MEMORY_GROW_FAILED, past the limit or when the OS refuses. */
uint64_t memory_grow(struct memory *memory, uint64_t pages);

/* The size that no memory of its address type can pass. */
uint64_t memory_largest_bytes(struct wasm_limits limits);

/* Whether a fault at this address is an access out of bounds. Safe in a signal handler. */
bool memory_is_guard(const struct memory *memory, const void *address);

static inline uint64_t memory_bytes(const struct memory *memory)
{
    return atomic_load_explicit(&memory->size_bytes, memory_order_acquire);
}

/* What stands for an index or an offset of a 64-bit memory in the sum that makes an address. */
static inline uint64_t memory64_clamp(uint64_t value)
{
    return value < MEMORY64_MAX_BYTES ? value : MEMORY64_MAX_BYTES;
}

/* Any thread. While the process's sum is not 0, code must make each store by itself. */
void memories_count_watchers(int change);

#endif
