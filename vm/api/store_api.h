/* What a host that gives each request a store asks of it. */
#ifndef VM_API_STORE_API_H
#define VM_API_STORE_API_H

#include <tapvm/tapvm.h>

/* Adds all that an idle store has run. Counting was on all that time. False without memory. */
bool store_count_instructions(tapvm_store *store, uint64_t *instructions);

#endif
