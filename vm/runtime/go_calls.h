/*
 * Whole calls for Go, whose wasm frames end at every switch of goroutine. What takes a visit,
 * an instance or a store is for the store's own thread. An error that one returns is an
 * instrument's kill.
 */
#ifndef VM_RUNTIME_GO_CALLS_H
#define VM_RUNTIME_GO_CALLS_H

#include "vm/flow/go_result.h"
#include "vm/runtime/open_site.h"
#include "vm/state/instance.h"

/* In one instance. A further call has its entry, and its return is reported as dropped. */
#define GO_MAX_OPEN_CALLS (1 << 17)

/* Where a call truly begins, as in go_prologue.h. 0 if entering the function is always a call. */
uint32_t go_call_offset(const tapvm_module *module, uint32_t function);

/* Whether the module is Go's, but of a release or in a form whose calls we cannot pair. */
bool go_calls_are_cut(const tapvm_module *module);

/* Under the instrumenter's lock, when what it needs of the function has changed. */
void go_calls_follow_needs(struct function *function, const char *cause);

/* Whether this is where Go resumes a frame, and go_calls_settle must be called before it. */
static inline bool go_resumes_at(const struct function *function,
                                 const tapvm_instruction *instruction)
{
    return function->own_needs & TAPVM_NEEDS_SITES &&
           instruction->opcode == &opcode_rows[OP_CALL_INDIRECT];
}

/* At the entry of a wasm frame. False, with nothing fired, if that is a call like any other. */
bool go_calls_enter(const struct site_visit *visit, tapvm_error **kill);

/* How a function that has been entered writes its first result. */
struct go_store go_calls_result(const tapvm_instance *instance, const struct function *function);

/* Ends the calls that have left the running goroutine's stack. */
tapvm_error *go_calls_settle(const struct site_visit *visit);

/* Ends the calls of every goroutine, since a trap or an exit ends them all. */
void go_calls_unwind(tapvm_instance *instance, const tapvm_error *error);

/* Forgets the calls of the instances that nobody observes any more. */
void go_calls_catch_up(tapvm_store *store);
void go_calls_free(tapvm_instance *instance);

#endif
