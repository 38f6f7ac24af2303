/*
 * A store's garbage-collected heap. Any allocation may collect, and so may a memory that grows.
 * What keeps an object is a reference on the guest's or the thread's stack, in store->transfer, in
 * a global, a table, an element segment or a heap_root, or in an object that is kept.
 */
#ifndef VM_HEAP_HEAP_H
#define VM_HEAP_HEAP_H

#include "vm/state/heap_object.h"

/*
 * Each is NULL at the heap's limit. After heap_allocate the caller writes the type and all the
 * references, before it allocates again.
 */
void *heap_allocate(tapvm_store *store, uint64_t bytes, bool wants_zeros);
struct array *heap_new_array(tapvm_store *store, const struct defined_type *type, uint32_t length,
                             bool wants_zeros);
struct box *heap_new_box(tapvm_store *store, unsigned form, uint64_t bits);
/* Zeroed. The extra bytes follow its values, and keep nothing alive. */
struct exception *heap_new_exception(tapvm_store *store, const tapvm_signature *signature,
                                     size_t extra_bytes);

/* False, with nothing freed, when there is no memory to do it with. */
bool heap_collect(tapvm_store *store);

/* The object that starts at this address, which may be any number. Else NULL. */
struct object *heap_object_at(const tapvm_store *store, uint64_t address);

/* Under a store's `max_memory_bytes`, the heap counts with the memories of each instance. */
uint64_t heap_limit_bytes(const tapvm_store *store);
/* Whether an instance's memories can come to that. It collects if that could help. */
bool heap_leaves_room(tapvm_store *store, uint64_t memory_bytes);

void heap_free(tapvm_store *store);

#endif
