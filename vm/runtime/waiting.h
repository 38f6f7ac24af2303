/* memory.atomic.wait and memory.atomic.notify, on addresses that have been checked. */
#ifndef VM_RUNTIME_WAITING_H
#define VM_RUNTIME_WAITING_H

#include "vm/state/linear_memory.h"
#include "vm/state/store.h"

/* As the guest sees them. */
enum wait_result {
    WAIT_NOTIFIED,
    WAIT_NOT_EQUAL,
    WAIT_TIMED_OUT, /* or the store was interrupted */
};

enum wait_result memory_wait(tapvm_store *store, struct memory *memory,
                             const tapvm_address_wait *wait);

/* Wakes those that have waited longest, and returns how many. */
uint32_t memory_notify(struct memory *memory, uint64_t address, uint32_t most);

#endif
