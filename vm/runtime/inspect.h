/*
 * Tells the watcher what an engine's stores are doing, without waiting for any. These are the hooks
 * of the same names in probes/core/runtime_hooks.h.
 *
 * A store in a host call is held and walked on the spot. A running one is asked, and records its
 * own stack at its next safepoint.
 */
#ifndef VM_RUNTIME_INSPECT_H
#define VM_RUNTIME_INSPECT_H

#include "probes/core/goroutines.h"

struct tapvm_store;

void inspect_ask_for_stacks(void *engine);
void inspect_visit_stacks(void *engine, uint32_t most_frames, stack_visitor *visit, void *data);
void inspect_visit_instances(void *engine, instance_visitor *visit, void *data);
struct goroutines *inspect_take_goroutines(void *engine, uint32_t thread, uint64_t since_ns);
uint64_t inspect_code_bytes(void *unit);

struct stack_layout inspect_stack_layout(void);
struct code_place inspect_locate_interpreted(void *unit, uint32_t index, uintptr_t ip);
size_t inspect_locate_compiled(void *engine, uintptr_t address,
                               struct code_place places[static MOST_INLINED_FRAMES]);
bool inspect_unwind_goroutine(void *unit, const struct goroutine_sample *sample,
                              struct unwound_goroutine *unwound);

/* These answer REQUEST_STACK and REQUEST_GOROUTINES, on the store's own thread. */
void inspect_record_stack(struct tapvm_store *store);
void inspect_record_goroutines(struct tapvm_store *store);

#endif
