/*
 * LLVM folds x * 1, x - 0 and a promotion that is demoted again to x, which would let a signalling
 * NaN through. So the emitter hides the inputs of float arithmetic behind fences. A fence is no
 * instruction, but it pins its value to a register, which costs float code a tenth of its speed.
 */
#ifndef VM_LLVM_EMIT_FENCES_H
#define VM_LLVM_EMIT_FENCES_H

#include "vm/llvm/library/llvm.h"

#define FENCE_INTRINSIC "llvm.arithmetic.fence"

bool is_fence(LLVMValueRef instruction);

/* Once the constants have been propagated. */
void fences_remove_needless(LLVMValueRef function);

#endif
