/*
 * Quick code counts which way each branch goes, and optimised code gets those counts as its
 * branch weights, by which LLVM lays it out.
 *
 * A branch has at least as many bytes as ways to go, so the counts are indexed by offset in the
 * body. Threads race for them, and they may wrap: they are only a hint.
 *
 * A guest's own threads run the same code at once, and two that raise the same counts are together
 * slower than one. So in a module with a shared memory they count only in their turns.
 */
#include <stdlib.h>

#include "vm/llvm/emit/emitter.h"

static uint32_t *counts_at(const struct function *function, const struct wasm_step *branch)
{
    uint32_t *counts = function->native.branch_counts;
    uint32_t body_offset = function->module->wasm->functions[function->index].body_offset;
    return counts ? counts + (branch->instruction.offset - body_offset) : NULL;
}

static uint32_t *counts_at_step(const struct emitter *e)
{
    return counts_at(e->scope->function, e->scope->step);
}

static bool make_counts(struct function *function)
{
    uint32_t *none = NULL;
    if (function->native.branch_counts)
        return true;
    uint32_t *counts = calloc(function_body_bytes(function), sizeof(*counts));
    if (!atomic_compare_exchange_strong(&function->native.branch_counts, &none, counts))
        free(counts);
    return counts;
}

static LLVMValueRef in_turn(const struct emitter *e, LLVMValueRef address)
{
    LLVMValueRef store = load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, store));
    LLVMValueRef turn = load_field(e, e->i64, store, offsetof(tapvm_store, turn_ends_ns));
    return choose(e, test_integers(e, LLVMIntNE, turn, constant_i64(e, 0)), address,
                  field_address(e, store, offsetof(tapvm_store, unread_count)));
}

void count_way(struct emitter *e, LLVMValueRef way, uint32_t last_way)
{
    /* Precompiled code runs in another process, where the address of the counts means nothing. */
    if (e->recipe->level != LEVEL_QUICK || e->recipe->is_precompiled ||
        !make_counts(e->scope->function))
        return;
    if (llvm.TypeOf(way) != e->flag) {
        LLVMValueRef last = constant_i32(e, last_way);
        way = choose(e, test_integers(e, LLVMIntULT, way, last), way, last);
    }
    way = convert(e, LLVMZExt, way, e->i64);
    LLVMValueRef counts =
        convert(e, LLVMIntToPtr, constant_i64(e, (uintptr_t)counts_at_step(e)), e->pointer);
    LLVMValueRef address = llvm.BuildGEP2(e->builder, e->i32, counts, &way, 1, "");
    if (e->wasm->memory_count && e->wasm->memories[0].is_shared)
        address = in_turn(e, address);
    LLVMValueRef count = load_field(e, e->i32, address, 0);
    llvm.BuildStore(e->builder, apply(e, LLVMAdd, count, constant_i32(e, 1)), address);
}

uint32_t times_gone(const struct emitter *e, uint32_t way)
{
    const uint32_t *counts = counts_at_step(e);
    return counts ? __atomic_load_n(&counts[way], __ATOMIC_RELAXED) : 0;
}

uint32_t edge_weight(const struct scope *scope, const struct basic_block *block, uint32_t edge)
{
    enum opcode opcode = block->last->instruction.opcode;
    if (block->edge_count == 1 || opcode_is_call(opcode))
        return edge == 0;
    /* The first edge of an `if` is its false one, and that of a `br_if` its true one. */
    uint32_t way = opcode == OP_IF || opcode == OP_BR_TABLE ? edge : !edge;
    const uint32_t *counts = counts_at(scope->function, block->last);
    return counts ? __atomic_load_n(&counts[way], __ATOMIC_RELAXED) : 0;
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
    if (!has_run || e->recipe->level == LEVEL_QUICK)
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
