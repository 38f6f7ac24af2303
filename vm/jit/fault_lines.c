/*
 * Volatile accesses keep their order, so an instruction that depends on several loads can absorb
 * only the last of them. Going through the loads in order leaves each user with that one's line.
 */
#include "vm/jit/fault_lines.h"

/* No x86 instruction stands for more IR than this. */
#define MOST_DEPENDENTS 32

static bool is_guest_access(LLVMValueRef instruction, LLVMOpcode opcode)
{
    return llvm.GetInstructionOpcode(instruction) == opcode && llvm.GetVolatile(instruction);
}

static bool is_same_place(LLVMValueRef load, LLVMValueRef store)
{
    return llvm.GetOperand(load, 0) == llvm.GetOperand(store, 1) &&
           llvm.TypeOf(load) == llvm.TypeOf(llvm.GetOperand(store, 0));
}

static bool may_absorb(LLVMValueRef user, LLVMValueRef load)
{
    LLVMOpcode opcode = llvm.GetInstructionOpcode(user);
    if (llvm.GetInstructionParent(user) != llvm.GetInstructionParent(load) || opcode == LLVMPHI ||
        is_guest_access(user, LLVMLoad))
        return false;
    /* A store can only absorb a load of the same place, which would have faulted first. */
    if (is_guest_access(user, LLVMStore))
        return is_same_place(load, user);
    return opcode != LLVMCall || llvm.IsAIntrinsicInst(user);
}

/* Breadth first, so that the limit cuts off only what is far from the load. */
static void spread_from(LLVMValueRef load)
{
    LLVMMetadataRef line = llvm.InstructionGetDebugLoc(load);
    LLVMValueRef reached[MOST_DEPENDENTS] = {load};
    size_t count = 1;
    for (size_t i = 0; i < count; i++)
        for (LLVMUseRef use = llvm.GetFirstUse(reached[i]); use; use = llvm.GetNextUse(use)) {
            LLVMValueRef user = llvm.GetUser(use);
            if (!may_absorb(user, load))
                continue;
            llvm.InstructionSetDebugLoc(user, line);
            if (count < MOST_DEPENDENTS)
                reached[count++] = user;
        }
}

void fault_lines_spread(LLVMValueRef function)
{
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(function); block;
         block = llvm.GetNextBasicBlock(block))
        for (LLVMValueRef at = llvm.GetFirstInstruction(block); at;
             at = llvm.GetNextInstruction(at))
            if (is_guest_access(at, LLVMLoad))
                spread_from(at);
}
