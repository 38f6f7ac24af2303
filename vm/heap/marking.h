/* Finds the objects that a store can still reach. */
#ifndef VM_HEAP_MARKING_H
#define VM_HEAP_MARKING_H

#include "vm/heap/space.h"

/* Sets `new_marks`, and says how many bytes of roots it read. False without memory. */
bool mark_reachable(tapvm_store *store, uint64_t *root_bytes);

#endif
