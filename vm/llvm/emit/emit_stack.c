/* The emitter's locals and operand stack. */
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"

static LLVMValueRef variable(const struct emitter *e, LLVMValueRef *cache, tapvm_type type,
                             uint32_t slot)
{
    e->unit->moves_left--;
    if (e->storage == IN_FRAME)
        return slot_address(e, e->frame, slot);
    if (!*cache)
        *cache = llvm.BuildAlloca(e->prologue, e->types[type], "");
    return *cache;
}

static void write_variable(const struct emitter *e, LLVMValueRef address, LLVMValueRef value)
{
    if (e->storage == IN_FRAME)
        store_slot(e, address, value);
    else
        llvm.BuildStore(e->builder, value, address);
}

LLVMValueRef read_local(const struct emitter *e, const struct scope *scope, uint32_t index)
{
    tapvm_type type = scope->local_types[index];
    return llvm.BuildLoad2(e->builder, e->types[type],
                           variable(e, &scope->locals[index], type, index), "");
}

void write_local(const struct emitter *e, uint32_t index, LLVMValueRef value)
{
    const struct scope *scope = e->scope;
    write_variable(e, variable(e, &scope->locals[index], scope->local_types[index], index), value);
    /* An exceptional return shows the locals, so this store may not pass an access that faults. */
    if (e->storage == IN_FRAME)
        llvm.SetVolatile(llvm.GetLastInstruction(llvm.GetInsertBlock(e->builder)), true);
}

static LLVMValueRef operand_variable(const struct emitter *e, struct scope *scope, uint32_t height,
                                     tapvm_type type)
{
    return variable(e, &scope->stack[height].variables[type], type, scope->local_count + height);
}

LLVMValueRef read_operand(struct emitter *e, struct scope *scope, uint32_t height)
{
    const struct value *value = &scope->stack[height];
    if (!value->ir)
        return llvm.BuildLoad2(e->builder, e->types[value->type],
                               operand_variable(e, scope, height, value->type), "");
    e->unit->moves_left--;
    if (llvm.TypeOf(value->ir) == e->flag)
        return convert(e, LLVMZExt, value->ir, e->i32);
    return value->ir;
}

void write_operand(struct emitter *e, uint32_t height, tapvm_type type, LLVMValueRef value)
{
    write_variable(e, operand_variable(e, e->scope, height, type), value);
}

void push_value(struct emitter *e, tapvm_type type, LLVMValueRef ir)
{
    struct value *value = &e->scope->stack[e->scope->height++];
    value->ir = ir;
    value->type = type;
}

void drop_values(struct emitter *e, uint32_t count)
{
    struct scope *scope = e->scope;
    scope->height -= count;
    scope->settled = MIN(scope->settled, scope->height);
    scope->described = MIN(scope->described, scope->height);
}

LLVMValueRef pop_value(struct emitter *e)
{
    drop_values(e, 1);
    return read_operand(e, e->scope, e->scope->height);
}

LLVMValueRef pop_condition(struct emitter *e)
{
    LLVMValueRef top = e->scope->stack[e->scope->height - 1].ir;
    if (!top || llvm.TypeOf(top) != e->flag)
        return test_integers(e, LLVMIntNE, pop_value(e), constant_i32(e, 0));
    drop_values(e, 1);
    return top;
}

void settle_values(struct emitter *e)
{
    struct scope *scope = e->scope;
    for (; scope->settled < scope->height; scope->settled++) {
        struct value *value = &scope->stack[scope->settled];
        if (value->ir)
            write_operand(e, scope->settled, value->type, read_operand(e, scope, scope->settled));
        value->ir = NULL;
    }
}
