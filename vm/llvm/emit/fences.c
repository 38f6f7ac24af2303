/* Tells which floats have to stay hidden from LLVM. */
#include "vm/llvm/emit/fences.h"

#include <math.h>
#include <string.h>

static bool has_only_constants(LLVMValueRef instruction)
{
    for (int i = 0; i < llvm.GetNumOperands(instruction); i++)
        if (!llvm.IsAConstant(llvm.GetOperand(instruction, (unsigned)i)))
            return false;
    return true;
}

/* Whether LLVM could fold away arithmetic on this float, with no more constants propagated. */
static bool fence_is_needed(LLVMValueRef value)
{
    /* A fence on a vector may also be there to keep a load whole: see emit_vector_lanes.c. */
    if (llvm.GetTypeKind(llvm.TypeOf(value)) == LLVMVectorTypeKind)
        return true;
    if (llvm.IsAInstruction(value))
        return llvm.GetInstructionOpcode(value) == LLVMFPExt || has_only_constants(value);
    if (!llvm.IsAConstantFP(value))
        return false;
    LLVMBool is_rounded;
    double size = fabs(llvm.ConstRealGetDouble(value, &is_rounded));
    return size == 0 || size == 1 || isnan(size);
}

bool is_fence(LLVMValueRef instruction)
{
    return llvm.IsAIntrinsicInst(instruction) &&
           llvm.GetIntrinsicID(llvm.GetCalledValue(instruction)) ==
               llvm.LookupIntrinsicID(FENCE_INTRINSIC, strlen(FENCE_INTRINSIC));
}

void fences_remove_needless(LLVMValueRef function)
{
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(function); block;
         block = llvm.GetNextBasicBlock(block))
        for (LLVMValueRef at = llvm.GetFirstInstruction(block), next; at; at = next) {
            next = llvm.GetNextInstruction(at);
            if (is_fence(at) && !fence_is_needed(llvm.GetOperand(at, 0))) {
                llvm.ReplaceAllUsesWith(at, llvm.GetOperand(at, 0));
                llvm.InstructionEraseFromParent(at);
            }
        }
}
