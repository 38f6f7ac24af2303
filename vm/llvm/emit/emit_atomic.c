/* Emits the atomic instructions: see vm/runtime/atomics.h. */
#include "vm/llvm/emit/emitter.h"
#include "vm/runtime/atomics.h"

#define ORDERING LLVMAtomicOrderingSequentiallyConsistent

/* Takes the index from the stack. */
static LLVMValueRef checked_place(struct emitter *e, struct atomic_access access, unsigned bytes)
{
    LLVMValueRef address = convert(e, LLVMZExt, pop_value(e), e->i64);
    if (e->wasm->memories[access.memory].is_64_bit) {
        LLVMValueRef most = constant_i64(e, MEMORY64_MAX_BYTES);
        address = choose(e, test_integers(e, LLVMIntULT, address, most), address, most);
    }
    address = apply(e, LLVMAdd, address, constant_i64(e, access.offset));
    LLVMValueRef memories =
        load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, memories));
    LLVMValueRef memory = load_field(e, e->pointer, memories, access.memory * sizeof(void *));
    LLVMValueRef size = load_field(e, e->i64, memory, offsetof(struct memory, size_bytes));
    llvm.SetOrdering(size, LLVMAtomicOrderingAcquire);
    llvm.SetAlignment(size, sizeof(uint64_t));
    LLVMValueRef end = apply(e, LLVMAdd, address, constant_i64(e, bytes));
    trap_if(e, test_integers(e, LLVMIntUGT, end, size), TRAP_MEMORY_BOUNDS);
    if (bytes > 1) {
        LLVMValueRef excess = apply(e, LLVMAnd, address, constant_i64(e, bytes - 1));
        trap_if(e, test_integers(e, LLVMIntNE, excess, constant_i64(e, 0)), TRAP_UNALIGNED_ATOMIC);
    }
    begin_site(e, 0);
    LLVMValueRef base = load_field(e, e->pointer, memory, offsetof(struct memory, base));
    return llvm.BuildGEP2(e->builder, e->byte, base, &address, 1, "");
}

static LLVMValueRef perform(struct emitter *e, enum atomic_operation operation, LLVMTypeRef type,
                            LLVMValueRef place, const LLVMValueRef values[static 2])
{
    static const LLVMAtomicRMWBinOp operators[] = {
        [ATOMIC_STORE] = LLVMAtomicRMWBinOpXchg,   [ATOMIC_ADD] = LLVMAtomicRMWBinOpAdd,
        [ATOMIC_SUB] = LLVMAtomicRMWBinOpSub,      [ATOMIC_AND] = LLVMAtomicRMWBinOpAnd,
        [ATOMIC_OR] = LLVMAtomicRMWBinOpOr,        [ATOMIC_XOR] = LLVMAtomicRMWBinOpXor,
        [ATOMIC_EXCHANGE] = LLVMAtomicRMWBinOpXchg};
    if (operation == ATOMIC_COMPARE_EXCHANGE) {
        LLVMValueRef pair = llvm.BuildAtomicCmpXchg(e->builder, place, values[0], values[1],
                                                    ORDERING, ORDERING, false);
        return llvm.BuildExtractValue(e->builder, pair, 0, "");
    }
    if (operation != ATOMIC_LOAD)
        return llvm.BuildAtomicRMW(e->builder, operators[operation], place, values[0], ORDERING,
                                   false);
    LLVMValueRef load = llvm.BuildLoad2(e->builder, type, place, "");
    llvm.SetOrdering(load, ORDERING);
    return load;
}

static void emit_access(struct emitter *e, const struct wasm_step *step)
{
    enum opcode opcode = step->instruction.opcode;
    const struct opcode_effect *effect = &opcode_effects[opcode];
    LLVMTypeRef type = llvm.IntTypeInContext(e->context, 8 * effect->access_bytes);
    LLVMValueRef values[2] = {NULL, NULL};
    for (uint32_t i = effect->input_count - 1; i-- > 0;)
        values[i] = convert(e, LLVMTrunc, pop_value(e), type);
    LLVMValueRef place =
        checked_place(e, atomic_access_of(&step->instruction), effect->access_bytes);
    LLVMValueRef old = perform(e, atomic_operation_of(opcode), type, place, values);
    if (effect->result_count)
        push_value(e, effect->result, convert(e, LLVMZExt, old, e->types[effect->result]));
}

void emit_atomic(struct emitter *e)
{
    const struct wasm_step *step = e->scope->step;
    enum opcode opcode = step->instruction.opcode;
    if (opcode == OP_ATOMIC_FENCE) {
        llvm.BuildFence(e->builder, ORDERING, false, "");
    } else if (opcode == OP_MEMORY_ATOMIC_NOTIFY) {
        emit_rare(e, AT_FAULT);
    } else if (opcode_is_wait(opcode)) {
        raise_block_counter(e, step->counter);
        emit_rare(e, AT_CALL);
        emit_safepoint_after_call(e);
    } else {
        emit_access(e, step);
    }
}
