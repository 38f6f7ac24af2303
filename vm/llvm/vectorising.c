/* Clears the way for LLVM's vectoriser. */
#include "vm/llvm/vectorising.h"

#include "vm/llvm/emit/fences.h"

#define WIDTH_KEY "prefer-vector-width"
#define WIDTH "256"

static bool is_whole_loop(LLVMBasicBlockRef block)
{
    LLVMValueRef branch = llvm.GetBasicBlockTerminator(block);
    return llvm.GetNumSuccessors(branch) == 2 &&
           (llvm.GetSuccessor(branch, 0) == block || llvm.GetSuccessor(branch, 1) == block);
}

/* The vectoriser gives up at a fence, and that of a constant such as 1 can stand anywhere. */
static void hoist_if_constant_fence(LLVMBuilderRef entry, LLVMValueRef instruction)
{
    if (!is_fence(instruction) || !llvm.IsAConstant(llvm.GetOperand(instruction, 0)))
        return;
    llvm.InstructionRemoveFromParent(instruction);
    llvm.InsertIntoBuilder(entry, instruction);
}

/* The poll stub saves only the low halves of vector registers, so a wide function saves its own. */
static void distrust_if_poll(LLVMValueRef instruction)
{
    if (llvm.GetInstructionOpcode(instruction) == LLVMCall &&
        llvm.GetInstructionCallConv(instruction) == LLVMPreserveAllCallConv)
        llvm.SetInstructionCallConv(instruction, LLVMPreserveMostCallConv);
}

void vectorising_prepare(const struct ir_unit *unit)
{
    LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(unit->function);
    LLVMBuilderRef entry = llvm.CreateBuilderInContext(unit->context);
    llvm.PositionBuilderBefore(entry, llvm.GetBasicBlockTerminator(block));
    for (; block; block = llvm.GetNextBasicBlock(block)) {
        bool is_loop = is_whole_loop(block);
        for (LLVMValueRef at = llvm.GetFirstInstruction(block), next; at; at = next) {
            next = llvm.GetNextInstruction(at);
            distrust_if_poll(at);
            if (is_loop)
                hoist_if_constant_fence(entry, at);
        }
    }
    llvm.DisposeBuilder(entry);
    llvm.AddAttributeAtIndex(unit->function, LLVMAttributeFunctionIndex,
                             llvm.CreateStringAttribute(unit->context, WIDTH_KEY,
                                                        sizeof(WIDTH_KEY) - 1, WIDTH,
                                                        sizeof(WIDTH) - 1));
}
