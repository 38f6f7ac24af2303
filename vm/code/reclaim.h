/* Tells running threads about new code, and frees the old: see vm/tiering/safepoint.c. */
#ifndef VM_CODE_RECLAIM_H
#define VM_CODE_RECLAIM_H

#include "vm/state/store.h"

/* Starts an epoch if any code was invalidated since the last. */
void engine_publish(tapvm_engine *engine);

/* Frees what it can. It never waits for a guest. */
void engine_sweep(tapvm_engine *engine);

/* The stores that run guest code and have not yet caught up. */
uint32_t engine_stores_behind(tapvm_engine *engine);

/* With the engine's lock held, and the stack at rest. */
void store_pin_code(tapvm_store *store, uint64_t epoch);

/* On the store's thread: finds the innermost compiled frame that has to leave its code. */
void store_find_watermark(tapvm_store *store);

#endif
