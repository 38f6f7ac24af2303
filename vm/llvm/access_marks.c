/* Puts a mark after each guest access. */
#include "vm/llvm/access_marks.h"

/* LLVM makes no row for a location that repeats the last, so neighbours differ in their column. */
#define COLUMNS 100

struct marker {
    const struct ir_unit *unit;
    LLVMBuilderRef builder;
    unsigned count;
};

static bool is_integer(LLVMValueRef value)
{
    return llvm.GetTypeKind(llvm.TypeOf(value)) == LLVMIntegerTypeKind;
}

/* Whether a condition becomes a value in this block, which then may get a conditional move. */
static bool computes_with_conditions(const struct marker *marker, LLVMBasicBlockRef block)
{
    LLVMTypeRef condition = llvm.IntTypeInContext(marker->unit->context, 1);
    for (LLVMValueRef at = llvm.GetFirstInstruction(block); llvm.GetNextInstruction(at);
         at = llvm.GetNextInstruction(at))
        if (llvm.GetNumOperands(at) && llvm.TypeOf(llvm.GetOperand(at, 0)) == condition)
            return true;
    return false;
}

static bool is_plain_arithmetic(LLVMValueRef instruction)
{
    switch (llvm.GetInstructionOpcode(instruction)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor:
    case LLVMZExt:
    case LLVMTrunc:
        return true;
    default:
        return false;
    }
}

/*
 * A store to the place just loaded cannot fault, so the two share a mark, and may be one machine
 * instruction. Returns that store, or else the access.
 */
static LLVMValueRef end_of_update(LLVMValueRef access)
{
    LLVMValueRef next = llvm.GetNextInstruction(access);
    while (is_plain_arithmetic(next))
        next = llvm.GetNextInstruction(next);
    bool is_update = llvm.GetInstructionOpcode(access) == LLVMLoad &&
                     llvm.GetInstructionOpcode(next) == LLVMStore &&
                     llvm.GetOperand(access, 0) == llvm.GetOperand(next, 1) &&
                     llvm.TypeOf(access) == llvm.TypeOf(llvm.GetOperand(next, 0));
    return is_update ? next : access;
}

static void stand_at(const struct marker *marker, LLVMValueRef access, unsigned column)
{
    const struct ir_unit *unit = marker->unit;
    llvm.SetCurrentDebugLocation2(marker->builder, llvm.DIBuilderCreateDebugLocation(
                                                       unit->context, llvm.GetDebugLocLine(access),
                                                       column, unit->scope, NULL));
}

/*
 * LLVM may turn a conditional move from memory into a branch around the load, volatile or not, and
 * the trap would be lost. So where there may be one, the value is first asked for in a register.
 */
static LLVMValueRef mark(struct marker *marker, LLVMValueRef access, bool may_get_conditional_move)
{
    LLVMValueRef last = may_get_conditional_move ? access : end_of_update(access);
    LLVMContextRef context = marker->unit->context;
    llvm.PositionBuilderBefore(marker->builder, llvm.GetNextInstruction(last));
    if (may_get_conditional_move && is_integer(access)) {
        stand_at(marker, access, 0);
        llvm_empty_assembly(context, marker->builder, access);
    }
    stand_at(marker, access, 1 + marker->count++ % COLUMNS);
    return llvm_empty_assembly(context, marker->builder, NULL);
}

void access_marks_add(const struct ir_unit *unit)
{
    struct marker marker = {.unit = unit, .builder = llvm.CreateBuilderInContext(unit->context)};
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(unit->function); block;
         block = llvm.GetNextBasicBlock(block)) {
        bool may_get_conditional_move = computes_with_conditions(&marker, block);
        for (LLVMValueRef at = llvm.GetFirstInstruction(block); at;
             at = llvm.GetNextInstruction(at))
            if (is_guest_access(at))
                at = mark(&marker, at, may_get_conditional_move);
    }
    llvm.DisposeBuilder(marker.builder);
}
