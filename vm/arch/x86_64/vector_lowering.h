/* The part of vm/llvm/emit/emit_vector.c that uses SSE intrinsics. Only that file includes it. */

static LLVMValueRef call_sse(struct emitter *e, const char *name, LLVMValueRef a, LLVMValueRef b)
{
    return call_intrinsic(e, name, NULL, 0, (LLVMValueRef[]){a, b}, b ? 2 : 1);
}

static LLVMValueRef sse(struct emitter *e, struct operation *op)
{
    return call_sse(e, op->row->intrinsic, op->inputs[0], op->inputs[1]);
}

/* pshufb gives zero for an index whose top bit is set. */
static LLVMValueRef swizzle(struct emitter *e, struct operation *op)
{
    LLVMValueRef terms[] = {op->inputs[1], integers(e, I8X16, 0x70)};
    LLVMValueRef indices = call_intrinsic(e, "llvm.uadd.sat", shape_type(e, I8X16), 1, terms, 2);
    return call_sse(e, "llvm.x86.ssse3.pshuf.b.128", op->inputs[0], indices);
}

/* pmulhrsw wraps in the one case that overflows, and no other gives that result. */
static LLVMValueRef q15_product(struct emitter *e, struct operation *op)
{
    LLVMValueRef product = sse(e, op);
    LLVMValueRef has_wrapped = test_integers(e, LLVMIntEQ, product, integers(e, I16X8, 0x8000));
    return apply(e, LLVMXor, product, mask_of(e, I16X8, has_wrapped));
}

/* A multiply-and-add by ones. pmaddubsw takes its first input as unsigned, its second as signed. */
static LLVMValueRef add_pairs(struct emitter *e, struct operation *op)
{
    LLVMValueRef ones = integers(e, op->row->shape, 1);
    return op->row->code == LLVMSExt ? call_sse(e, op->row->intrinsic, ones, op->inputs[0])
                                     : call_sse(e, op->row->intrinsic, op->inputs[0], ones);
}

static LLVMValueRef add_dot_of_bytes(struct emitter *e, struct operation *op)
{
    LLVMValueRef sums = call_sse(e, op->row->intrinsic, dot_of_bytes(e, op), integers(e, I16X8, 1));
    return apply(e, LLVMAdd, sums, as_shape(e, I32X4, op->inputs[2]));
}

/* LLVM's saturating conversions go lane by lane. cvtt* gives INT32_MIN when out of range. */

static LLVMValueRef f32_to_signed(struct emitter *e, struct operation *op)
{
    LLVMValueRef a = op->inputs[0];
    LLVMValueRef is_large = test_floats(e, LLVMRealOGE, a, floats(e, F32X4, 0x1p31));
    LLVMValueRef clamped = apply(e, LLVMXor, sse(e, op), mask_of(e, I32X4, is_large));
    return apply(e, LLVMAnd, clamped, mask_of(e, I32X4, test_floats(e, LLVMRealORD, a, a)));
}

static LLVMValueRef f32_to_unsigned(struct emitter *e, struct operation *op)
{
    LLVMValueRef a = prefer(e, LLVMRealOGT, op->inputs[0], floats(e, F32X4, 0));
    LLVMValueRef small = call_sse(e, op->row->intrinsic, a, NULL);
    LLVMValueRef excess =
        call_sse(e, op->row->intrinsic, apply(e, LLVMFSub, a, floats(e, F32X4, 0x1p31)), NULL);
    excess = apply(e, LLVMAnd, excess, apply(e, LLVMAShr, small, integers(e, I32X4, 31)));
    LLVMValueRef is_large = test_floats(e, LLVMRealOGE, a, floats(e, F32X4, 0x1p32));
    return apply(e, LLVMOr, apply(e, LLVMOr, small, excess), mask_of(e, I32X4, is_large));
}

static LLVMValueRef f64_to_signed(struct emitter *e, struct operation *op)
{
    LLVMValueRef a = op->inputs[0];
    a = choose(e, test_floats(e, LLVMRealORD, a, a), a, floats(e, F64X2, 0));
    op->inputs[0] = prefer(e, LLVMRealOLT, a, floats(e, F64X2, INT32_MAX));
    return sse(e, op);
}
