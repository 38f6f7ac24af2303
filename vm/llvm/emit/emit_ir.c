/* Small pieces of IR that the other emit_*.c files build with. */
#include <assert.h>

#include "vm/llvm/emit/emitter.h"

#define MOST_HELPER_ARGUMENTS 4

LLVMValueRef constant_i32(const struct emitter *e, uint64_t value)
{
    return llvm.ConstInt(e->i32, (uint32_t)value, false);
}

LLVMValueRef constant_i64(const struct emitter *e, uint64_t value)
{
    return llvm.ConstInt(e->i64, value, false);
}

LLVMBasicBlockRef new_block(const struct emitter *e)
{
    return llvm.AppendBasicBlockInContext(e->context, e->function, "");
}

void enter_block(struct emitter *e, LLVMBasicBlockRef block)
{
    llvm.MoveBasicBlockAfter(block, llvm.GetInsertBlock(e->builder));
    llvm.PositionBuilderAtEnd(e->builder, block);
}

LLVMBasicBlockRef branch_if_rarely(struct emitter *e, LLVMValueRef condition)
{
    LLVMBasicBlockRef rare = new_block(e);
    LLVMBasicBlockRef usual = new_block(e);
    set_branch_weights(e, llvm.BuildCondBr(e->builder, condition, rare, usual),
                       (uint32_t[]){1, 1 << 20}, 2);
    llvm.MoveBasicBlockAfter(usual, llvm.GetInsertBlock(e->builder));
    llvm.PositionBuilderAtEnd(e->builder, rare);
    return usual;
}

void require(struct emitter *e, LLVMValueRef condition, LLVMBasicBlockRef otherwise)
{
    LLVMBasicBlockRef next = new_block(e);
    set_branch_weights(e, llvm.BuildCondBr(e->builder, condition, next, otherwise),
                       (uint32_t[]){1 << 10, 1}, 2);
    enter_block(e, next);
}

static LLVMValueRef offset_by(const struct emitter *e, LLVMBuilderRef builder, LLVMValueRef base,
                              size_t offset)
{
    LLVMValueRef index = constant_i64(e, offset);
    return offset ? llvm.BuildGEP2(builder, e->byte, base, &index, 1, "") : base;
}

LLVMValueRef field_address(const struct emitter *e, LLVMValueRef base, size_t offset)
{
    return offset_by(e, e->builder, base, offset);
}

LLVMValueRef load_field(const struct emitter *e, LLVMTypeRef type, LLVMValueRef base, size_t offset)
{
    return llvm.BuildLoad2(e->builder, type, field_address(e, base, offset), "");
}

LLVMValueRef instance_constant(struct emitter *e, LLVMValueRef *cache, size_t offset)
{
    if (!*cache)
        *cache = llvm.BuildLoad2(e->prologue, e->pointer,
                                 offset_by(e, e->prologue, e->instance, offset), "");
    return *cache;
}

LLVMValueRef slot_address(const struct emitter *e, LLVMValueRef frame, size_t index)
{
    return field_address(e, frame, offsetof(struct frame, slots) + index * sizeof(union slot));
}

LLVMValueRef transfer_slot(const struct emitter *e, uint32_t index)
{
    LLVMValueRef store = load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, store));
    return field_address(e, store, offsetof(tapvm_store, transfer) + index * sizeof(union slot));
}

void store_slot(const struct emitter *e, LLVMValueRef address, LLVMValueRef value)
{
    if (llvm.TypeOf(value) == e->types[TAPVM_F32])
        value = convert(e, LLVMBitCast, value, e->i32);
    if (llvm.TypeOf(value) == e->i32)
        value = convert(e, LLVMZExt, value, e->i64);
    llvm.BuildStore(e->builder, value, address);
}

LLVMValueRef call_intrinsic(const struct emitter *e, const char *name, LLVMTypeRef result,
                            size_t overloads, LLVMValueRef *arguments, unsigned count)
{
    unsigned id = llvm.LookupIntrinsicID(name, strlen(name));
    LLVMTypeRef types[] = {result, count ? llvm.TypeOf(arguments[0]) : NULL};
    return llvm.BuildCall2(e->builder, llvm.IntrinsicGetType(e->context, id, types, overloads),
                           llvm.GetIntrinsicDeclaration(e->unit->module, id, types, overloads),
                           arguments, count, "");
}

LLVMAttributeRef named_attribute(const struct emitter *e, const char *name)
{
    return llvm.CreateEnumAttribute(e->context,
                                    llvm.GetEnumAttributeKindForName(name, strlen(name)), 0);
}

LLVMValueRef helper_address(const struct emitter *e, enum helper helper)
{
    LLVMValueRef helpers =
        load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, helpers));
    return load_field(e, e->pointer, helpers, helper * sizeof(void *));
}

LLVMValueRef call_helper(const struct emitter *e, enum helper helper, const LLVMValueRef *arguments,
                         unsigned count)
{
    LLVMTypeRef VOID = e->nothing, U32 = e->i32, U64 = e->i64, INSTANCE = e->pointer,
                OBJECT = e->pointer, FRAMES = e->pointer;
    struct {
        LLVMTypeRef result, parameters[MOST_HELPER_ARGUMENTS + 1]; /* ended by NULL */
    } signatures[HELPER_COUNT] = {
#define HELPER(id, function, type, ...) [HELPER_##id] = {type, {__VA_ARGS__}},
#define STUB HELPER
#include "vm/native/helpers.def"
    };
    LLVMTypeRef *parameters = signatures[helper].parameters;
    LLVMValueRef all[MOST_HELPER_ARGUMENTS] = {e->instance};
    assert(count < MOST_HELPER_ARGUMENTS && parameters[count] && !parameters[count + 1]);
    for (unsigned i = 1; i <= count; i++) {
        all[i] = arguments[i - 1];
        assert(llvm.TypeOf(all[i]) == parameters[i]);
    }
    LLVMTypeRef type = llvm.FunctionType(signatures[helper].result, parameters, count + 1, false);
    LLVMValueRef call =
        llvm.BuildCall2(e->builder, type, helper_address(e, helper), all, count + 1, "");
    /* Its return address names its site. */
    llvm.AddCallSiteAttribute(call, LLVMAttributeFunctionIndex, named_attribute(e, "nomerge"));
    return call;
}

uint32_t begin_site(struct emitter *e, unsigned kind)
{
    const struct scope *scope = e->scope;
    struct native_site site = {.function = scope->function->index,
                               .offset = scope->step->instruction.offset,
                               .parent = scope->call_site,
                               .height = scope->height,
                               .kind = (uint8_t)kind};
    e->has_failed |= !ARRAY_PUSH(&e->image->sites, site);
    uint32_t number = (uint32_t)e->image->sites.count;
    llvm.SetCurrentDebugLocation2(
        e->builder, llvm.DIBuilderCreateDebugLocation(e->context, number, 0, e->unit->scope, NULL));
    return number;
}

void emit_trap(struct emitter *e, enum trap_kind kind)
{
    begin_site(e, AT_FAULT);
    call_helper(e, HELPER_TRAP, (LLVMValueRef[]){constant_i32(e, kind)}, 1);
    llvm.BuildUnreachable(e->builder);
}

void trap_if(struct emitter *e, LLVMValueRef condition, enum trap_kind kind)
{
    if (condition == llvm.ConstNull(e->flag))
        return;
    LLVMBasicBlockRef usual = branch_if_rarely(e, condition);
    emit_trap(e, kind);
    llvm.PositionBuilderAtEnd(e->builder, usual);
}
