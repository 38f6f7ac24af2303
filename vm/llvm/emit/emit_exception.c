/*
 * Emits throws and the ways into handlers: see vm/runtime/exception.h. Each try that is thrown to
 * has a switch over the number of the clause that has caught, whose default is the next try's.
 * A function with a try is never inlined, so all clauses are those of the outermost scope.
 */
#include "vm/llvm/emit/emitter.h"

/* What LLVM spends on the block of a try or a clause, in moves. */
#define MOVES_PER_HANDLER 50

static LLVMBasicBlockRef unreachable_block(const struct emitter *e)
{
    LLVMBasicBlockRef current = llvm.GetInsertBlock(e->builder), block = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, block);
    llvm.BuildUnreachable(e->builder);
    llvm.PositionBuilderAtEnd(e->builder, current);
    return block;
}

static LLVMBasicBlockRef dispatch_of(struct emitter *e, const struct handlers *handlers,
                                     uint32_t number)
{
    if (number == NO_TRY || e->unit->moves_left < 0)
        return unreachable_block(e);
    struct try_dispatch *dispatch = &e->dispatches[number];
    if (dispatch->block)
        return dispatch->block;
    e->unit->moves_left -= MOVES_PER_HANDLER;
    LLVMBasicBlockRef outer = dispatch_of(e, handlers, handlers->tries.items[number].outer);
    LLVMBasicBlockRef current = llvm.GetInsertBlock(e->builder);
    dispatch->block = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, dispatch->block);
    dispatch->choice = llvm.BuildSwitch(e->builder, load_field(e, e->i32, e->caught, 0), outer, 1);
    llvm.PositionBuilderAtEnd(e->builder, current);
    return dispatch->block;
}

void catch_if_told(struct emitter *e, LLVMValueRef answer)
{
    const struct scope *scope = e->scope;
    while (scope->outer)
        scope = scope->outer;
    const struct handlers *handlers = &scope->graph.handlers;
    uint32_t first_try = handlers_try_at(handlers, scope->step->instruction.offset);
    if (first_try == NO_TRY)
        return;
    if (!e->caught)
        e->caught = llvm.BuildAlloca(e->prologue, e->i32, "");
    LLVMValueRef bits = convert(e, LLVMPtrToInt, answer, e->i32);
    llvm.BuildStore(e->builder, bits, e->caught);
    LLVMBasicBlockRef otherwise = new_block(e);
    llvm.BuildCondBr(e->builder, convert(e, LLVMTrunc, bits, e->flag),
                     dispatch_of(e, handlers, first_try), otherwise);
    llvm.PositionBuilderAtEnd(e->builder, otherwise);
}

LLVMBasicBlockRef clause_block(struct emitter *e, uint32_t clause)
{
    LLVMValueRef choice =
        e->dispatches[e->scope->graph.handlers.clauses.items[clause].owner].choice;
    if (!choice)
        return NULL;
    e->unit->moves_left -= MOVES_PER_HANDLER;
    LLVMBasicBlockRef block = new_block(e);
    llvm.AddCase(choice, constant_i32(e, poll_answer_for(clause)), block);
    return block;
}

uint32_t receive_caught(struct emitter *e, uint32_t clause, uint32_t height, tapvm_type *types)
{
    uint32_t count = clause_types(e->wasm, &e->scope->graph.handlers.clauses.items[clause], types);
    for (uint32_t i = 0; i < count; i++)
        write_operand(e, height + i, types[i],
                      load_field(e, e->types[types[i]], transfer_slot(e, i), 0));
    return count;
}

static void emit_new_throw(struct emitter *e)
{
    const struct wasm_step *step = e->scope->step;
    for (uint32_t i = step->input_count; i-- > 0;)
        store_slot(e, transfer_slot(e, i), pop_value(e));
    begin_site(e, AT_CALL);
    call_helper(e, HELPER_THROW, (LLVMValueRef[]){constant_i32(e, step->instruction.index)}, 1);
}

static void emit_rethrow(struct emitter *e, LLVMValueRef exception)
{
    store_slot(e, transfer_slot(e, 0), exception);
    begin_site(e, AT_CALL);
    call_helper(e, HELPER_RETHROW, NULL, 0);
}

void emit_throw(struct emitter *e)
{
    struct scope *scope = e->scope;
    const struct wasm_instruction *instruction = &scope->step->instruction;
    raise_block_counter(e, scope->step->counter);
    if (instruction->opcode == OP_THROW) {
        emit_new_throw(e);
    } else if (instruction->opcode == OP_THROW_REF) {
        emit_rethrow(e, pop_value(e));
    } else {
        size_t label = scope->targets.count - 1 - instruction->index;
        emit_rethrow(e, read_operand(e, scope, scope->targets.items[label].height));
    }
    emit_poll(e, AT_CALL, scope->step, unreachable_block(e));
    e->is_reachable = false;
}
