/* Emits memory.copy and memory.fill. Go and Rust move structs with them, mostly of a known size. */
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"
#include "vm/runtime/bulk.h"

#define MOST_INLINE_BYTES 128
#define WIDEST_PIECE 16

struct operands {
    LLVMValueRef to, source, size; /* `source` is an address, or the byte to fill with */
};

static LLVMValueRef filling(const struct emitter *e, LLVMValueRef byte, LLVMTypeRef type)
{
    uint64_t bits = (uint8_t)llvm.ConstIntGetZExtValue(byte) * UINT64_C(0x0101010101010101);
    if (type == e->types[TAPVM_V128])
        return llvm.ConstVector((LLVMValueRef[]){constant_i64(e, bits), constant_i64(e, bits)}, 2);
    return convert(e, LLVMTrunc, constant_i64(e, bits), type);
}

/*
 * The last piece may overlap the one before it. All are loaded first, and the last is stored first,
 * so the ranges may overlap, and a trap comes before any write.
 */
static void emit_pieces(struct emitter *e, const struct operands *operands, bool copies,
                        uint32_t size)
{
    uint32_t width = MIN(WIDEST_PIECE, 1U << (31 - __builtin_clz(size)));
    uint32_t count = howmany(size, width);
    LLVMTypeRef type =
        width == WIDEST_PIECE ? e->types[TAPVM_V128] : llvm.IntTypeInContext(e->context, 8 * width);
    const struct wasm_instruction *instruction = &e->scope->step->instruction;
    LLVMValueRef pieces[MOST_INLINE_BYTES / WIDEST_PIECE];
    LLVMValueRef from =
        copies ? guest_address(e, instruction->second_index, operands->source) : NULL;
    for (uint32_t i = 0; i < count; i++)
        pieces[i] =
            copies
                ? as_guest_access(
                      e, llvm.BuildLoad2(e->builder, type,
                                         field_address(e, from, MIN(i * width, size - width)), ""))
                : filling(e, operands->source, type);
    LLVMValueRef to = guest_address(e, instruction->index, operands->to);
    for (uint32_t i = count; i-- > 0;)
        as_guest_access(e, llvm.BuildStore(e->builder, pieces[i],
                                           field_address(e, to, MIN(i * width, size - width))));
}

/* 0 unless it is to be emitted in pieces. */
static uint32_t inline_size(const struct emitter *e, bool copies)
{
    const struct value *inputs = &e->scope->stack[e->scope->height - 3];
    LLVMValueRef source = inputs[1].ir, size = inputs[2].ir;
    if (!size || !llvm.IsAConstantInt(size) ||
        (!copies && (!source || !llvm.IsAConstantInt(source))))
        return 0;
    uint64_t bytes = llvm.ConstIntGetZExtValue(size);
    return bytes <= MOST_INLINE_BYTES ? (uint32_t)bytes : 0;
}

bool emit_bulk_memory(struct emitter *e)
{
    const struct wasm_instruction *instruction = &e->scope->step->instruction;
    bool copies = instruction->opcode == OP_MEMORY_COPY;
    uint32_t size = inline_size(e, copies);
    if (!size && !bulk_is_in_first_memory(instruction))
        return false;
    struct operands operands;
    operands.size = pop_value(e);
    operands.source = pop_value(e);
    operands.to = pop_value(e);
    begin_site(e, AT_FAULT);
    if (size) {
        emit_pieces(e, &operands, copies, size);
        return true;
    }
    LLVMValueRef arguments[] = {convert(e, LLVMZExt, operands.to, e->i64),
                                convert(e, LLVMZExt, operands.source, copies ? e->i64 : e->i32),
                                convert(e, LLVMZExt, operands.size, e->i64)};
    call_helper(e, copies ? HELPER_MEMORY_COPY : HELPER_MEMORY_FILL, arguments,
                COUNT_OF(arguments));
    return true;
}
