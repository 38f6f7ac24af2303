/* Takes an interpreter's frame into compiled code. */
#ifndef VM_NATIVE_NATIVE_H
#define VM_NATIVE_NATIVE_H

#include "vm/code/compiled.h"

/*
 * Runs the top frame in that code, from its start if `loop` is 0. Returns the frame that the
 * interpreter goes on with, at its ip: the same one about to return, or one that left the code.
 */
struct frame *native_run(struct frame *frame, const struct compiled *code, uint32_t loop);

#endif
