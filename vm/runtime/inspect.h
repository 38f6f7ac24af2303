/*
 * Tells the watcher what an engine's stores are doing, without waiting for any. These are
 * callbacks of <tapvm/runtime.h>.
 *
 * A store in a host call is held and walked on the spot. A running one is asked, and records its
 * own stack at its next safepoint.
 */
#ifndef VM_RUNTIME_INSPECT_H
#define VM_RUNTIME_INSPECT_H

#include <tapvm/runtime.h>

struct tapvm_store;

void inspect_ask_for_stacks(void *engine);
void inspect_visit_stacks(void *engine, uint32_t most_frames, tapvm_stack_visitor *visit,
                          void *data);
void inspect_visit_instances(void *engine, tapvm_instance_visitor *visit, void *data);
void *inspect_take_goroutines(void *engine, uint32_t thread, uint64_t since_ns,
                              size_t *group_count);
char *inspect_describe_goroutines(const void *tasks, size_t group);
void inspect_free_goroutines(void *tasks);
uint64_t inspect_code_bytes(void *unit);

char *inspect_stack_layout(void *engine);
tapvm_caller inspect_locate_interpreted(void *unit, uint32_t index, uintptr_t ip);
size_t inspect_locate_compiled(void *engine, uintptr_t address, tapvm_place *places);
char *inspect_unwind_goroutine(void *unit, const char *text);

/* These answer REQUEST_STACK and REQUEST_GOROUTINES, on the store's own thread. */
void inspect_record_stack(struct tapvm_store *store);
void inspect_record_goroutines(struct tapvm_store *store);

#endif
