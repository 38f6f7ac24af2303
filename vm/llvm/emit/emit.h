/* Translates one function, with the calls that it inlines, to LLVM IR. */
#ifndef VM_LLVM_EMIT_EMIT_H
#define VM_LLVM_EMIT_EMIT_H

#include "vm/code/recipe.h"
#include "vm/llvm/library/llvm.h"

/* Begins each addition to a counter where the recipe makes a twin: see vm/llvm/twin.h. */
#define TWIN_COMMENT LLVM_COMMENT "counting"

/* Owned by one compiler thread. It refers to nothing of the module. */
struct ir_unit {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMValueRef function;
    LLVMMetadataRef scope; /* of every debug location; a location's line is a site's number */
    bool is_promotable;    /* its variables are meant for registers */
    bool has_profile;
    uint32_t inlined_calls, dispatched_calls, loops, affine_loops;
    /*
     * Reads and writes of locals and operands. One call or branch can move thousands of them, so
     * emitting fails when these run out.
     */
    int64_t moves_left;
};

/* Counters and polls are volatile too, but aligned. */
static inline bool is_guest_access(LLVMValueRef instruction)
{
    LLVMOpcode opcode = llvm.GetInstructionOpcode(instruction);
    return (opcode == LLVMLoad || opcode == LLVMStore) && llvm.GetVolatile(instruction) &&
           llvm.GetAlignment(instruction) == 1;
}

/* The unit has its context and module. Also fills the image's tables, but for its rows. */
bool emit_function(const struct recipe *recipe, struct ir_unit *unit, struct image *image);

#endif
