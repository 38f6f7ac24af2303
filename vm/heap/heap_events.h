/* Tells tracers of collections, and of a sample of the allocations. Only vm/heap includes it. */
#ifndef VM_HEAP_HEAP_EVENTS_H
#define VM_HEAP_HEAP_EVENTS_H

#include "vm/heap/space.h"

/* The instance under whose module the heap is reported from now on. NULL if there is none. */
const tapvm_instance *heap_find_owner(const tapvm_store *store);

/* Once the heap's figures are up to date. */
void report_collection(tapvm_store *store, uint64_t pause_ns, uint64_t freed_bytes);

/*
 * For the first cell of a new run, which may be a sample. The run is then cut short before the next
 * sample, so that inline allocation never tests for one.
 */
void sample_run(tapvm_store *store, unsigned size_class);
void sample_large_object(tapvm_store *store, uint64_t bytes);

#endif
