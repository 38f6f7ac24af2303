/* LLVM's C API, opened at the first compilation: `llvm.BuildAdd` is LLVMBuildAdd. */
#ifndef VM_LLVM_LIBRARY_LLVM_H
#define VM_LLVM_LIBRARY_LLVM_H

#include <llvm-c/Core.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/Error.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include "vm/arch/cpu.h"

/* A macro's value as a string literal, which is how LLVM takes numbers in names and attributes. */
#define TEXT_OF(macro) QUOTED(macro)
#define QUOTED(text) #text

struct llvm {
#define FUNCTION(name) __typeof__(LLVM##name) *(name);
#include "vm/llvm/library/llvm.def"
#undef FUNCTION
};

/* Filled by llvm_open, and constant from then on. */
extern struct llvm llvm;

/* From any thread. NULL on success, else why it cannot be used. */
const char *llvm_open(void);

/* For the CPU of that name, or for this one if it is NULL. The caller disposes of it. */
LLVMTargetMachineRef llvm_machine(const char *name);

/* No machine code, but a side effect that keeps its place. `input`, if any, is in a register. */
LLVMValueRef llvm_empty_assembly(LLVMContextRef context, LLVMBuilderRef builder,
                                 LLVMValueRef input);

#endif
