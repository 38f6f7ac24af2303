/* Emits the moves of lanes: between shapes, to and from scalars, and to and from memory. */
#include "vm/llvm/emit/vector_emitter.h"

unsigned lane_bits(enum shape shape)
{
    return shape < F32X4 ? 8U << shape : 32U << (shape - F32X4);
}

unsigned lane_count(enum shape shape)
{
    return 8 * VECTOR_BYTES / lane_bits(shape);
}

LLVMTypeRef lane_type(const struct emitter *e, enum shape shape)
{
    if (shape < F32X4)
        return llvm.IntTypeInContext(e->context, lane_bits(shape));
    return e->types[shape == F32X4 ? TAPVM_F32 : TAPVM_F64];
}

LLVMTypeRef shape_type(const struct emitter *e, enum shape shape)
{
    return llvm.VectorType(lane_type(e, shape), lane_count(shape));
}

LLVMValueRef as_shape(const struct emitter *e, enum shape shape, LLVMValueRef vector)
{
    return convert(e, LLVMBitCast, vector, shape_type(e, shape));
}

LLVMValueRef with_lane(const struct emitter *e, enum shape shape, LLVMValueRef vector,
                       unsigned lane, LLVMValueRef scalar)
{
    if (shape < F32X4)
        scalar = llvm.BuildIntCast2(e->builder, scalar, lane_type(e, shape), false, "");
    return llvm.BuildInsertElement(e->builder, vector, scalar, constant_i32(e, lane), "");
}

LLVMValueRef lane_of(const struct emitter *e, LLVMValueRef vector, unsigned lane)
{
    return llvm.BuildExtractElement(e->builder, vector, constant_i32(e, lane), "");
}

LLVMValueRef pick_lanes(const struct emitter *e, LLVMValueRef a, LLVMValueRef b,
                        const uint8_t *indices, unsigned count)
{
    LLVMValueRef mask[VECTOR_BYTES];
    for (unsigned i = 0; i < count; i++)
        mask[i] = constant_i32(e, indices[i]);
    return llvm.BuildShuffleVector(e->builder, a, b, llvm.ConstVector(mask, count), "");
}

LLVMValueRef run_of_lanes(const struct emitter *e, LLVMValueRef a, unsigned first, unsigned count)
{
    static const uint8_t in_order[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return pick_lanes(e, a, llvm.ConstNull(llvm.TypeOf(a)), in_order + first, count);
}

static LLVMValueRef alone_in_first_lane(const struct emitter *e, enum shape shape,
                                        LLVMValueRef scalar)
{
    return with_lane(e, shape, llvm.ConstNull(shape_type(e, shape)), 0, scalar);
}

LLVMValueRef splat(const struct emitter *e, enum shape shape, LLVMValueRef scalar)
{
    static const uint8_t always_first[VECTOR_BYTES];
    LLVMValueRef vector = alone_in_first_lane(e, shape, scalar);
    return pick_lanes(e, vector, vector, always_first, lane_count(shape));
}

LLVMValueRef widen_half(const struct emitter *e, LLVMValueRef vector, bool is_high, LLVMOpcode cast,
                        enum shape wide)
{
    unsigned count = lane_count(wide);
    return convert(e, cast, run_of_lanes(e, vector, is_high ? count : 0, count),
                   shape_type(e, wide));
}

static enum shape shape_of_access(const struct wasm_instruction *access)
{
    return I8X16 + __builtin_ctz(opcode_effects[access->opcode].access_bytes);
}

static LLVMValueRef load_as(struct emitter *e, LLVMTypeRef type)
{
    return as_guest_access(e, llvm.BuildLoad2(e->builder, type, begin_access(e), ""));
}

/* The signed and the unsigned load of each shape follow one another. */
static LLVMValueRef load_and_widen(struct emitter *e, enum opcode opcode)
{
    unsigned rank = opcode - OP_V128_LOAD8X8_S;
    enum shape narrow = I8X16 + rank / 2;
    LLVMValueRef half = load_as(e, llvm.VectorType(lane_type(e, narrow), lane_count(narrow) / 2));
    return convert(e, rank % 2 ? LLVMZExt : LLVMSExt, half, shape_type(e, narrow + 1));
}

static LLVMValueRef load_vector(struct emitter *e, const struct wasm_instruction *load)
{
    if (load->opcode == OP_V128_LOAD)
        return load_as(e, e->types[TAPVM_V128]);
    enum shape shape = shape_of_access(load);
    switch (load->opcode) {
    case OP_V128_LOAD8_SPLAT ... OP_V128_LOAD64_SPLAT:
        return splat(e, shape, load_as(e, lane_type(e, shape)));
    case OP_V128_LOAD32_ZERO ... OP_V128_LOAD64_ZERO:
        return alone_in_first_lane(e, shape, load_as(e, lane_type(e, shape)));
    case OP_V128_LOAD8_LANE ... OP_V128_LOAD64_LANE: {
        LLVMValueRef vector = as_shape(e, shape, pop_value(e));
        return with_lane(e, shape, vector, load->memory.lane, load_as(e, lane_type(e, shape)));
    }
    default:
        return load_and_widen(e, load->opcode);
    }
}

/*
 * LLVM remakes a vector load in the shape of its user, and a narrower load would miss a fault. It
 * cannot see past a fence, which it has only for floats.
 */
static void push_loaded(struct emitter *e, LLVMValueRef vector)
{
    push_value(e, TAPVM_V128, as_shape(e, I64X2, hide_float(e, as_shape(e, F64X2, vector))));
}

void emit_vector_access(struct emitter *e)
{
    const struct wasm_instruction *access = &e->scope->step->instruction;
    if (opcode_effects[access->opcode].result_count)
        return push_loaded(e, load_vector(e, access));
    LLVMValueRef value = pop_value(e);
    if (access->opcode != OP_V128_STORE)
        value = lane_of(e, as_shape(e, shape_of_access(access), value), access->memory.lane);
    as_guest_access(e, llvm.BuildStore(e->builder, value, begin_access(e)));
}
