/*
 * The only way up. A folder of vm/ includes none that is above it, but running code has to reach
 * the policy that drives it. Each part below names the folder that defines it.
 */
#ifndef VM_UPCALLS_H
#define VM_UPCALLS_H

#include <tapvm/tapvm.h>

struct code;
struct frame;
struct function;
struct native_link;
struct registers;

/* vm/interp */

tapvm_error *code_translate(struct function *function, unsigned needs, struct code **code);

/* One-op bodies, which a function's entry points to when it has no threaded code to run. */
extern const uint32_t *const entry_that_chooses; /* between translating and compiled code */
extern const uint32_t *const entry_that_calls_host;

/* A boundary's ip. The callee's frame follows its header, and gets the results in its own slots. */
extern const uint32_t *const boundary_ip;

/* vm/native, for the stubs. Link-time optimisation cannot see a call in assembly. */

#define CALLED_BY_STUB __attribute__((used))
CALLED_BY_STUB void native_call_slowly(tapvm_callable *callable, struct registers *registers,
                                       const struct native_link *link);
CALLED_BY_STUB void native_resume(tapvm_callable *callable, struct registers *registers,
                                  const struct native_link *link);

/* vm/precompiled */

/* Under the engine's lock: whether the function has stored code to load for these needs. */
bool precompiled_is_pending(struct function *function, unsigned needs);

/*
 * vm/tiering: the safepoints, at which a thread answers its store's requests. Each may move any of
 * the store's frames to other code, so reload `frame->ip` afterwards. All but the last three may
 * unwind.
 */

/*
 * Three ways on from the top frame. Each may run compiled code, and returns the frame that the
 * interpreter continues with, at its ip.
 */
struct frame *function_begin(struct frame *frame);
struct frame *safepoint_at_loop(struct frame *frame);
struct frame *enter_compiled_loop(struct frame *frame, uint32_t offset);

/*
 * From compiled code. Returns NULL to go on, or the outermost of the frames to fill and leave to,
 * or the clause that has caught an exception.
 */
CALLED_BY_STUB struct frame *native_poll(tapvm_instance *instance, const struct native_link *link);

/* When the budget runs out at a call. This and safepoint_at_loop set the store's next budget. */
void safepoint_at_entry(struct frame *frame);
int32_t native_budget_for(tapvm_store *store);

/* When the interpreted top frame stands just after a wait. */
void safepoint_after_wait(tapvm_store *store);

/* When the top frame cannot move: it has not begun, or it is not a guest's. */
void safepoint_between_calls(tapvm_store *store);

/* The same, but an interrupt waits for the next loop or call: what was announced must also run. */
void safepoint_catch_up(tapvm_store *store);

/* After an event that `code` fired, whose callbacks may have changed what the function needs. */
void safepoint_after_event(struct frame *frame, const struct code *code);

/* At a loop in stepping code. */
void safepoint_leave_stepping(struct frame *frame);

#endif
