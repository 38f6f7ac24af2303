/* Takes an interpreter's frame into compiled code. */
#ifndef VM_NATIVE_NATIVE_H
#define VM_NATIVE_NATIVE_H

#include "vm/code/compiled.h"

/*
 * Runs the top frame in that code, from its start if `loop` is 0. Returns the frame that the
 * interpreter goes on with, at its ip: the same one about to return or to begin a tail call,
 * one that left the code, or wherever an exception has got to.
 */
struct frame *native_run(struct frame *frame, const struct compiled *code, uint32_t loop);

/*
 * For the innermost compiled frame, which polls at `site` with an exception in flight. Returns the
 * poll's answer: a clause, or room that it may fill like frames before it returns.
 */
struct frame *native_meet_exception(tapvm_instance *instance, const struct compiled *code,
                                    const struct native_site *site);

#endif
