/* Gives LLVM the counts that baseline code took as branch weights, by which it lays code out. */
#include <stdlib.h>
#include <sys/param.h>

#include "vm/flow/branch_counts.h"
#include "vm/llvm/emit/emitter.h"

uint32_t edge_weight(const struct scope *scope, const struct basic_block *block, uint32_t edge)
{
    enum opcode opcode = block->last->instruction.opcode;
    if (block->edge_count == 1 || opcode_is_call(opcode))
        return edge == 0;
    const uint32_t *counts =
        branch_counts_at(scope->function->native.branch_counts, &scope->graph, block->last);
    if (!counts)
        return 0;
    if (opcode == OP_BR_TABLE)
        return __atomic_load_n(&counts[edge], __ATOMIC_RELAXED);
    uint32_t passed = __atomic_load_n(&counts[TIMES_PASSED], __ATOMIC_RELAXED);
    uint32_t reached = __atomic_load_n(&counts[TIMES_REACHED], __ATOMIC_RELAXED);
    return edge ? passed : reached - MIN(passed, reached);
}

uint32_t times_gone(const struct emitter *e, uint32_t way)
{
    /* The first edge of an `if` is its false one, and that of a `br_if` its true one. */
    enum opcode opcode = e->scope->step->instruction.opcode;
    return edge_weight(e->scope, flow_block(&e->scope->graph, e->scope->step),
                       opcode == OP_IF || opcode == OP_BR_TABLE ? way : !way);
}

static unsigned weights_kind(const struct emitter *e)
{
    return llvm.GetMDKindIDInContext(e->context, "prof", strlen("prof"));
}

void set_branch_weights(struct emitter *e, LLVMValueRef branch, const uint32_t *times, size_t count)
{
    bool has_run = false;
    for (size_t i = 0; i < count; i++)
        has_run |= times[i] != 0;
    if (!has_run)
        return;
    LLVMMetadataRef *weights = calloc(count + 1, sizeof(*weights));
    if (!weights)
        return;
    weights[0] = llvm.MDStringInContext2(e->context, "branch_weights", strlen("branch_weights"));
    /* A way that was never taken is unlikely, not impossible. */
    for (size_t i = 0; i < count; i++)
        weights[i + 1] = llvm.ValueAsMetadata(constant_i32(e, times[i] ? times[i] : 1));
    LLVMMetadataRef node = llvm.MDNodeInContext2(e->context, weights, count + 1);
    llvm.SetMetadata(branch, weights_kind(e), llvm.MetadataAsValue(e->context, node));
    free((void *)weights);
}

bool read_branch_chances(const struct emitter *e, LLVMValueRef branch, double *chances)
{
    unsigned count = llvm.GetNumSuccessors(branch);
    LLVMValueRef node = count > 1 ? llvm.GetMetadata(branch, weights_kind(e)) : NULL;
    LLVMValueRef *weights = node ? calloc(count + 1, sizeof(LLVMValueRef)) : NULL;
    if (node && !weights)
        return false;
    if (node)
        llvm.GetMDNodeOperands(node, weights);
    double total = 0;
    for (unsigned i = 0; i < count; i++)
        total += chances[i] = node ? (double)llvm.ConstIntGetZExtValue(weights[i + 1]) : 1;
    for (unsigned i = 0; i < count; i++)
        chances[i] /= total;
    free((void *)weights);
    return true;
}
