/* The interpreter's entry points. */
#ifndef VM_INTERP_OPS_INTERPRETER_H
#define VM_INTERP_OPS_INTERPRETER_H

#include "vm/state/frame.h"

/* Runs from the frame's ip until a return reaches a boundary. */
void interpret(struct frame *frame);

/* Whether this address is in a handler of a load or store, whose first argument is still its ip. */
bool is_interpreter_access(uintptr_t address);

/* Returns the results that are in the frame's first slots. */
extern const cell *const ip_that_returns;

#endif
