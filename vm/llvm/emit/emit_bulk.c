/* Emits memory.copy and memory.fill. Go and Rust move structs with them, mostly of a known size. */
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"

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
    LLVMValueRef pieces[MOST_INLINE_BYTES / WIDEST_PIECE];
    LLVMValueRef from = copies ? guest_address(e, operands->source) : NULL;
    for (uint32_t i = 0; i < count; i++)
        pieces[i] =
            copies
                ? as_guest_access(llvm.BuildLoad2(
                      e->builder, type, field_address(e, from, MIN(i * width, size - width)), ""))
                : filling(e, operands->source, type);
    LLVMValueRef to = guest_address(e, operands->to);
    for (uint32_t i = count; i-- > 0;)
        as_guest_access(llvm.BuildStore(e->builder, pieces[i],
                                        field_address(e, to, MIN(i * width, size - width))));
}

void emit_bulk_memory(struct emitter *e)
{
    bool copies = e->scope->step->instruction.opcode == OP_MEMORY_COPY;
    struct operands operands;
    operands.size = pop_value(e);
    operands.source = pop_value(e);
    operands.to = pop_value(e);
    begin_site(e, AT_FAULT);
    bool is_known =
        llvm.IsAConstantInt(operands.size) && (copies || llvm.IsAConstantInt(operands.source));
    uint64_t size = is_known ? llvm.ConstIntGetZExtValue(operands.size) : 0;
    if (size && size <= MOST_INLINE_BYTES && e->recipe->level == LEVEL_OPTIMISED)
        return emit_pieces(e, &operands, copies, (uint32_t)size);
    call_helper(e, copies ? HELPER_MEMORY_COPY : HELPER_MEMORY_FILL,
                (LLVMValueRef[]){operands.to, operands.source, operands.size}, 3);
}
