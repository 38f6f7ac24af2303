/*
 * What a thread does at a safepoint: it answers its store's requests. Each function here may move
 * any of the store's frames to other code, so reload `frame->ip` afterwards.
 * All but the last two may unwind.
 */
#ifndef VM_RUNTIME_SAFEPOINT_H
#define VM_RUNTIME_SAFEPOINT_H

#include "vm/interp/code.h"

/* When the interpreter's budget runs out. Both return the next budget. */
uint32_t safepoint_at_loop(struct frame *frame);
uint32_t safepoint_at_entry(struct frame *frame);

/* When the top frame cannot move: it has not begun, or it is not a guest's. */
void safepoint_between_calls(tapvm_store *store);

/* After an event that `code` fired, whose callbacks may have changed what the function needs. */
void safepoint_after_event(struct frame *frame, const struct code *code);

/* At a loop in stepping code. */
void safepoint_leave_stepping(struct frame *frame);

#endif
