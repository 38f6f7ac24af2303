/*
 * Linear memory. It reserves every address that a 32-bit index and offset can reach, so it never
 * moves and an access needs no check: beyond the current size it faults.
 */
#ifndef VM_STATE_LINEAR_MEMORY_H
#define VM_STATE_LINEAR_MEMORY_H

#include <stdatomic.h>

#include "vm/module/wasm_module.h"

struct memory {
    uint8_t *base;
    _Atomic uint64_t size_bytes;  /* written by the store's thread; the watcher reads it too */
    _Atomic uint64_t limit_bytes; /* the least of its own maximum and the store's; read likewise */
    struct wasm_limits declared;
};

tapvm_error *memory_init(struct memory *memory, struct wasm_limits limits, uint64_t max_bytes);
/* Accepts a zeroed one. */
void memory_release(struct memory *memory);

/* False, with nothing changed, past the limit or when the OS refuses. */
bool memory_resize(struct memory *memory, uint64_t new_bytes);

/* Safe in a signal handler. */
bool memory_is_guard(const struct memory *memory, const void *address);

static inline uint64_t memory_bytes(const struct memory *memory)
{
    return atomic_load_explicit(&memory->size_bytes, memory_order_relaxed);
}

#endif
