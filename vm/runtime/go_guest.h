/*
 * Reads the goroutines of a store's Go instance from its memory, which is untrusted. But for the
 * first function, hold the engine's lock, and have the store at rest.
 */
#ifndef VM_RUNTIME_GO_GUEST_H
#define VM_RUNTIME_GO_GUEST_H

#include "vm/state/instance.h"
#include "vm/symbols/go/go_stack.h"

/* Makes a new instance its store's Go instance, if it is Go's. */
void go_guest_adopt(tapvm_instance *instance);

/* NULL unless it is Go's, with usable tables. What it gives may be used without the lock. */
const struct go_runtime *go_module_runtime(tapvm_module *module);

/* NULL unless the store has a Go instance with usable tables. The others need that. */
const struct go_runtime *go_guest_runtime(tapvm_store *store);

/* 0 outside the memory. */
uint64_t go_guest_word(const tapvm_store *store, uint64_t address);

/* The g that the thread works for, or 0. The scheduler may count as the last one's that yielded. */
uint64_t go_guest_running(const tapvm_store *store, bool follows_yield);

/* Accepts 0. */
struct go_stack go_guest_stack(const tapvm_store *store, uint64_t g);

#endif
