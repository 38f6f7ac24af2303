/* What a host that gives each request a store asks of it. */
#ifndef VM_API_STORE_API_H
#define VM_API_STORE_API_H

#include <tapvm/tapvm.h>

/*
 * Unless `instructions` is NULL, it first adds all that the store has run, and counting must have
 * been on all that time. Returns whether it did, which takes memory.
 */
bool store_free_and_count(tapvm_store *store, uint64_t *instructions);

#endif
