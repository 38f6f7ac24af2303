/*
 * Tells which guest access a faulting machine instruction is, whatever LLVM made of it.
 *
 * An access's own line number does not survive: LLVM folds loads into their users, and remakes them
 * in other widths. But it keeps side effects in order. So each access is followed by a mark, an
 * empty inline assembly that has the access's site as its line and a column other than 0. The
 * instruction that faults belongs to the first mark after it.
 */
#ifndef VM_LLVM_ACCESS_MARKS_H
#define VM_LLVM_ACCESS_MARKS_H

#include "vm/llvm/emit/emit.h"

/* After the IR passes, which the marks would hinder. */
void access_marks_add(const struct ir_unit *unit);

#endif
