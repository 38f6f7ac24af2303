/* A store's objects, which last as long as it does. */
#ifndef VM_RUNTIME_HEAP_H
#define VM_RUNTIME_HEAP_H

#include <stdlib.h>

#include "vm/state/store.h"

/* Zeroed, with extra bytes after its values. NULL without memory. */
static inline struct exception *
heap_new_exception(tapvm_store *store, const tapvm_signature *signature, size_t extra_bytes)
{
    struct exception *made =
        calloc(1, sizeof(*made) + signature->parameter_count * sizeof(union slot) + extra_bytes);
    if (made) {
        made->signature = signature;
        made->older = store->heap.newest;
        store->heap.newest = made;
    }
    return made;
}

static inline void heap_free(tapvm_store *store)
{
    for (struct exception *at; (at = store->heap.newest); free(at))
        store->heap.newest = at->older;
}

#endif
