/*
 * Volatile accesses keep their order, so only the latest load can be folded into anything, and only
 * within its block, before the next access. That leaves one short run of instructions to look at.
 */
#include "vm/jit/fault_lines.h"

/* No x86 instruction stands for more IR than this. */
#define MOST_DEPENDENTS 32

struct run {
    LLVMValueRef values[MOST_DEPENDENTS]; /* the load, then what depends on it */
    size_t count;
};

static bool depends_on(const struct run *run, LLVMValueRef instruction)
{
    int operand_count = llvm.IsASwitchInst(instruction) ? 1 : llvm.GetNumOperands(instruction);
    for (int i = 0; i < operand_count; i++)
        for (size_t j = 0; j < run->count; j++)
            if (llvm.GetOperand(instruction, (unsigned)i) == run->values[j])
                return true;
    return false;
}

static bool is_same_place(LLVMValueRef load, LLVMValueRef store)
{
    return llvm.GetOperand(load, 0) == llvm.GetOperand(store, 1) &&
           llvm.TypeOf(load) == llvm.TypeOf(llvm.GetOperand(store, 0));
}

void fault_lines_spread(LLVMValueRef function)
{
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(function); block;
         block = llvm.GetNextBasicBlock(block)) {
        struct run run = {.count = 0};
        for (LLVMValueRef at = llvm.GetFirstInstruction(block); at;
             at = llvm.GetNextInstruction(at)) {
            LLVMOpcode opcode = llvm.GetInstructionOpcode(at);
            bool is_access = (opcode == LLVMLoad || opcode == LLVMStore) && llvm.GetVolatile(at);
            bool is_call = opcode == LLVMCall && !llvm.IsAIntrinsicInst(at);
            if (is_access && opcode == LLVMLoad) {
                run.values[0] = at;
                run.count = 1;
                continue;
            }
            if (!run.count || is_call)
                continue;
            /* A store can only absorb a load of the same place, which would have faulted first. */
            if (is_access ? is_same_place(run.values[0], at) : depends_on(&run, at)) {
                llvm.InstructionSetDebugLoc(at, llvm.InstructionGetDebugLoc(run.values[0]));
                if (run.count < MOST_DEPENDENTS)
                    run.values[run.count++] = at;
            }
        }
    }
}
