/*
 * Emits the vector operators, from vector_emitter.def. They are plain IR where LLVM makes good code
 * of that, so that it can combine them, and the CPU's intrinsics elsewhere.
 */
#include "vm/llvm/emit/vector_emitter.h"

/* Small pieces */

static LLVMValueRef cast_to(struct emitter *e, LLVMOpcode code, enum shape shape, LLVMValueRef a)
{
    return convert(e, code, a, shape_type(e, shape));
}

/* `a` where the comparison holds, else `b`. */
static LLVMValueRef prefer(struct emitter *e, LLVMRealPredicate predicate, LLVMValueRef a,
                           LLVMValueRef b)
{
    return choose(e, test_floats(e, predicate, a, b), a, b);
}

static LLVMValueRef integers(struct emitter *e, enum shape shape, uint32_t value)
{
    return splat(e, shape, constant_i32(e, value));
}

static LLVMValueRef floats(struct emitter *e, enum shape shape, double value)
{
    return splat(e, shape, llvm.ConstReal(lane_type(e, shape), value));
}

/* Lanes of all ones or all zeros, from flags. */
static LLVMValueRef mask_of(struct emitter *e, enum shape shape, LLVMValueRef flags)
{
    return cast_to(e, LLVMSExt, shape < F32X4 ? shape : shape - F32X4 + I32X4, flags);
}

/* An integer with one bit for each lane that compares so with zero. */
static LLVMValueRef bits_where(struct emitter *e, struct operation *op, LLVMIntPredicate predicate)
{
    LLVMValueRef zeros = llvm.ConstNull(llvm.TypeOf(op->inputs[0]));
    LLVMValueRef flags = test_integers(e, predicate, op->inputs[0], zeros);
    return convert(e, LLVMBitCast, flags,
                   llvm.IntTypeInContext(e->context, lane_count(op->row->shape)));
}

/* Lanes */

static LLVMValueRef constant(struct emitter *e, struct operation *op)
{
    const uint64_t *bits = op->instruction->bits;
    return llvm.ConstVector((LLVMValueRef[]){constant_i64(e, bits[0]), constant_i64(e, bits[1])},
                            2);
}

static LLVMValueRef shuffle(struct emitter *e, struct operation *op)
{
    return pick_lanes(e, op->inputs[0], op->inputs[1], op->instruction->lanes, VECTOR_BYTES);
}

static LLVMValueRef broadcast(struct emitter *e, struct operation *op)
{
    return splat(e, op->row->shape, op->inputs[0]);
}

static LLVMValueRef extract(struct emitter *e, struct operation *op)
{
    LLVMTypeRef type = e->types[opcode_effects[op->instruction->opcode].result];
    return convert(e, op->row->code, lane_of(e, op->inputs[0], op->instruction->index), type);
}

static LLVMValueRef replace(struct emitter *e, struct operation *op)
{
    return with_lane(e, op->row->shape, op->inputs[0], op->instruction->index, op->inputs[1]);
}

/* Bits and integers */

static LLVMValueRef compare(struct emitter *e, struct operation *op)
{
    return mask_of(e, op->row->shape,
                   test_integers(e, op->row->code, op->inputs[0], op->inputs[1]));
}

static LLVMValueRef invert(struct emitter *e, struct operation *op)
{
    return llvm.BuildNot(e->builder, op->inputs[0], "");
}

static LLVMValueRef and_not(struct emitter *e, struct operation *op)
{
    return apply(e, LLVMAnd, op->inputs[0], llvm.BuildNot(e->builder, op->inputs[1], ""));
}

static LLVMValueRef select_bits(struct emitter *e, struct operation *op)
{
    LLVMValueRef set = apply(e, LLVMAnd, op->inputs[0], op->inputs[2]);
    LLVMValueRef inverse = llvm.BuildNot(e->builder, op->inputs[2], "");
    return apply(e, LLVMOr, set, apply(e, LLVMAnd, op->inputs[1], inverse));
}

/* Any lane is true if some differ from zero, and all are if none equals it. */
static LLVMValueRef any_or_all(struct emitter *e, struct operation *op)
{
    LLVMValueRef bits = bits_where(e, op, op->row->code);
    return test_integers(e, op->row->code, bits, llvm.ConstNull(llvm.TypeOf(bits)));
}

static LLVMValueRef sign_bits(struct emitter *e, struct operation *op)
{
    return convert(e, LLVMZExt, bits_where(e, op, LLVMIntSLT), e->i32);
}

static LLVMValueRef shift(struct emitter *e, struct operation *op)
{
    LLVMValueRef mask = constant_i32(e, lane_bits(op->row->shape) - 1);
    op->inputs[1] = splat(e, op->row->shape, apply(e, LLVMAnd, op->inputs[1], mask));
    return binary(e, op);
}

static LLVMValueRef negate(struct emitter *e, struct operation *op)
{
    return apply(e, LLVMSub, integers(e, op->row->shape, 0), op->inputs[0]);
}

static LLVMValueRef widen(struct emitter *e, struct operation *op, unsigned input, bool is_high)
{
    return widen_half(e, op->inputs[input], is_high, op->row->code, op->row->shape + 1);
}

static LLVMValueRef extend_low(struct emitter *e, struct operation *op)
{
    return widen(e, op, 0, false);
}

static LLVMValueRef extend_high(struct emitter *e, struct operation *op)
{
    return widen(e, op, 0, true);
}

static LLVMValueRef multiply_low(struct emitter *e, struct operation *op)
{
    return apply(e, LLVMMul, widen(e, op, 0, false), widen(e, op, 1, false));
}

static LLVMValueRef multiply_high(struct emitter *e, struct operation *op)
{
    return apply(e, LLVMMul, widen(e, op, 0, true), widen(e, op, 1, true));
}

static LLVMValueRef add_halves(struct emitter *e, struct operation *op)
{
    return apply(e, LLVMAdd, apply(e, LLVMLShr, op->inputs[0], integers(e, I32X4, 16)),
                 apply(e, LLVMAnd, op->inputs[0], integers(e, I32X4, 0xffff)));
}

/* The signed bytes at the even or the odd places, as lanes of twice their width. */
static LLVMValueRef alternate_bytes(struct emitter *e, LLVMValueRef a, bool are_odd)
{
    LLVMValueRef byte_bits = integers(e, I16X8, 8);
    return apply(e, LLVMAShr, are_odd ? a : apply(e, LLVMShl, a, byte_bits), byte_bits);
}

static LLVMValueRef dot_of_bytes(struct emitter *e, struct operation *op)
{
    LLVMValueRef products[2];
    for (unsigned are_odd = 0; are_odd < 2; are_odd++)
        products[are_odd] = apply(e, LLVMMul, alternate_bytes(e, op->inputs[0], are_odd),
                                  alternate_bytes(e, op->inputs[1], are_odd));
    return call_intrinsic(e, "llvm.sadd.sat", shape_type(e, I16X8), 1, products, 2);
}

/* Floats */

static void hide_inputs(struct emitter *e, struct operation *op)
{
    for (unsigned i = 0; i < op->input_count; i++)
        op->inputs[i] = hide_float(e, op->inputs[i]);
}

static LLVMValueRef arithmetic(struct emitter *e, struct operation *op)
{
    hide_inputs(e, op);
    return binary(e, op);
}

/* LLVM fuses the two only when it is asked to. */
static LLVMValueRef multiply_and_add(struct emitter *e, struct operation *op)
{
    hide_inputs(e, op);
    LLVMValueRef product = hide_float(e, apply(e, LLVMFMul, op->inputs[0], op->inputs[1]));
    return op->row->code == LLVMFAdd ? apply(e, LLVMFAdd, product, op->inputs[2])
                                     : apply(e, LLVMFSub, op->inputs[2], product);
}

static LLVMValueRef compare_floats(struct emitter *e, struct operation *op)
{
    return mask_of(e, op->row->shape, test_floats(e, op->row->code, op->inputs[0], op->inputs[1]));
}

static LLVMValueRef pseudo_extreme(struct emitter *e, struct operation *op)
{
    return prefer(e, op->row->code, op->inputs[1], op->inputs[0]);
}

/* Both orders are merged, for the sign of two zeros. Adding makes a NaN quiet. */
static LLVMValueRef extreme(struct emitter *e, struct operation *op)
{
    hide_inputs(e, op);
    LLVMValueRef a = op->inputs[0], b = op->inputs[1];
    LLVMValueRef merged = apply(e, op->row->code == LLVMRealOLT ? LLVMOr : LLVMAnd,
                                as_shape(e, I64X2, prefer(e, op->row->code, a, b)),
                                as_shape(e, I64X2, prefer(e, op->row->code, b, a)));
    return choose(e, test_floats(e, LLVMRealUNO, a, b), apply(e, LLVMFAdd, a, b),
                  as_shape(e, op->row->shape, merged));
}

/* Conversions */

static LLVMValueRef to_f32(struct emitter *e, struct operation *op)
{
    return cast_to(e, op->row->code, F32X4, op->inputs[0]);
}

static LLVMValueRef to_f64(struct emitter *e, struct operation *op)
{
    return widen_half(e, op->inputs[0], false, op->row->code, F64X2);
}

static LLVMValueRef f64_to_unsigned(struct emitter *e, struct operation *op)
{
    LLVMValueRef a = prefer(e, LLVMRealOGT, op->inputs[0], floats(e, F64X2, 0));
    a = prefer(e, LLVMRealOLT, a, floats(e, F64X2, UINT32_MAX));
    LLVMValueRef pair = convert(e, LLVMFPToUI, a, llvm.VectorType(e->i32, 2));
    return run_of_lanes(e, pair, 0, lane_count(I32X4));
}

#include CPU_VECTOR_LOWERING

static const struct lowering rows[OPCODE_COUNT] = {
#include "vm/llvm/emit/vector_emitter.def"
};

void emit_vector(struct emitter *e)
{
    const struct wasm_instruction *instruction = &e->scope->step->instruction;
    const struct opcode_effect *effect = &opcode_effects[instruction->opcode];
    if (effect->access_bytes)
        return emit_vector_access(e);
    struct operation op = {.row = &rows[opcode_without_relaxing(instruction->opcode)],
                           .instruction = instruction,
                           .input_count = effect->input_count};
    for (unsigned i = op.input_count; i-- > 0;) {
        LLVMValueRef input = pop_value(e);
        op.inputs[i] = effect->inputs[i] == TAPVM_V128 ? as_shape(e, op.row->shape, input) : input;
    }
    LLVMValueRef result = op.row->emit(e, &op);
    push_value(e, effect->result,
               effect->result == TAPVM_V128 ? as_shape(e, I64X2, result) : result);
}
