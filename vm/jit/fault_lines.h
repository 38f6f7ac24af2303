/*
 * The code generator folds a load into the instruction that uses it, and that instruction keeps
 * its own line. A fault there would then name the wrong site. So, just before code generation, each
 * instruction that could absorb a guest's load takes that load's line.
 */
#ifndef VM_JIT_FAULT_LINES_H
#define VM_JIT_FAULT_LINES_H

#include "vm/jit/llvm.h"

void fault_lines_spread(LLVMValueRef function);

#endif
