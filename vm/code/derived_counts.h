/* Turns the tallies of optimised code into block counts. The source file has the protocol. */
#ifndef VM_RUNTIME_DERIVED_COUNTS_H
#define VM_RUNTIME_DERIVED_COUNTS_H

#include "vm/code/compiled.h"

/*
 * These are for the thread that uses the store, without the engine's lock. In the first, one
 * compiled frame ends at this site. In the second, all that are above the boundary end.
 */
void counts_stop_frame(const tapvm_instance *instance, const struct compiled *code,
                       const struct native_site *site);
void counts_stop_frames(tapvm_store *store, const struct frame *boundary);
void counts_settle_store(tapvm_store *store);

/* For a store that has lost its frames in a fork. */
void counts_drop_tallies(const tapvm_store *store);

/* From any thread, before it reads the block counters. It may wait, briefly, for running stores. */
void counts_settle_engine(tapvm_engine *engine);

#endif
