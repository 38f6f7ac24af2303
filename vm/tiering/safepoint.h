/*
 * What a thread does at a safepoint: it answers its store's requests. Each function here may move
 * any of the store's frames to other code, so reload `frame->ip` afterwards. All but the last three
 * may unwind.
 */
#ifndef VM_TIERING_SAFEPOINT_H
#define VM_TIERING_SAFEPOINT_H

#include "vm/code/threaded_code.h"

/*
 * Three ways on from the top frame. Each may run compiled code, and returns the frame that the
 * interpreter continues with, at its ip.
 */
struct frame *function_begin(struct frame *frame);
struct frame *safepoint_at_loop(struct frame *frame);
struct frame *enter_compiled_loop(struct frame *frame, uint32_t offset);

/* When the budget runs out at a call. This and safepoint_at_loop set the store's next budget. */
void safepoint_at_entry(struct frame *frame);
int32_t native_budget_for(tapvm_store *store);

/* When the top frame cannot move: it has not begun, or it is not a guest's. */
void safepoint_between_calls(tapvm_store *store);

/* The same, but an interrupt waits for the next loop or call: what was announced must also run. */
void safepoint_catch_up(tapvm_store *store);

/* After an event that `code` fired, whose callbacks may have changed what the function needs. */
void safepoint_after_event(struct frame *frame, const struct code *code);

/* At a loop in stepping code. */
void safepoint_leave_stepping(struct frame *frame);

#endif
