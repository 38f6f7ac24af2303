/* Emits the numeric operators, from one table. */
#include "vm/llvm/emit/fences.h"
#include "vm/llvm/emit/lowering.h"
#include "vm/runtime/float_range.h"

static LLVMValueRef integer(const struct operation *op, uint64_t value)
{
    return llvm.ConstInt(op->input_type, value, value >> 63);
}

static LLVMValueRef compare(struct emitter *e, struct operation *op)
{
    LLVMValueRef right = op->input_count == 2 ? op->inputs[1] : integer(op, 0);
    return test_integers(e, op->row->code, op->inputs[0], right);
}

static LLVMValueRef compare_floats(struct emitter *e, struct operation *op)
{
    return test_floats(e, op->row->code, op->inputs[0], op->inputs[1]);
}

static LLVMValueRef cast(struct emitter *e, struct operation *op)
{
    return convert(e, op->row->code, op->inputs[0], op->result_type);
}

static LLVMValueRef shift(struct emitter *e, struct operation *op)
{
    LLVMValueRef mask = integer(op, op->input_type == e->i32 ? 31 : 63);
    op->inputs[1] = apply(e, LLVMAnd, op->inputs[1], mask);
    return binary(e, op);
}

static LLVMValueRef rotate(struct emitter *e, struct operation *op)
{
    LLVMValueRef arguments[] = {op->inputs[0], op->inputs[0], op->inputs[1]};
    return call_intrinsic(e, op->row->intrinsic, op->result_type, 1, arguments, 3);
}

static LLVMValueRef divide(struct emitter *e, struct operation *op)
{
    trap_if(e, test_integers(e, LLVMIntEQ, op->inputs[1], integer(op, 0)), TRAP_DIVIDE_BY_ZERO);
    if (op->row->code == LLVMUDiv || op->row->code == LLVMURem)
        return binary(e, op);
    LLVMValueRef by_minus_one = test_integers(e, LLVMIntEQ, op->inputs[1], integer(op, UINT64_MAX));
    if (op->row->code == LLVMSRem) {
        /* Both leave 0, but the smallest number by -1 is undefined, and may fault. */
        op->inputs[1] = choose(e, by_minus_one, integer(op, 1), op->inputs[1]);
    } else {
        LLVMValueRef smallest =
            integer(op, op->input_type == e->i32 ? (uint64_t)INT32_MIN : (uint64_t)INT64_MIN);
        LLVMValueRef is_smallest = test_integers(e, LLVMIntEQ, op->inputs[0], smallest);
        trap_if(e, apply(e, LLVMAnd, by_minus_one, is_smallest), TRAP_INTEGER_OVERFLOW);
    }
    return binary(e, op);
}

static LLVMValueRef extend_low_bits(struct emitter *e, struct operation *op)
{
    LLVMTypeRef narrow = llvm.IntTypeInContext(e->context, (unsigned)op->row->code);
    LLVMValueRef low = convert(e, LLVMTrunc, op->inputs[0], narrow);
    return convert(e, LLVMSExt, low, op->result_type);
}

/* LLVM's own leaves a signalling NaN as it is. */
static LLVMValueRef min_or_max(struct emitter *e, struct operation *op)
{
    LLVMValueRef has_nan = test_floats(e, LLVMRealUNO, op->inputs[0], op->inputs[1]);
    LLVMValueRef nan = apply(e, LLVMFAdd, op->inputs[0], op->inputs[1]);
    LLVMValueRef ordered = intrinsic(e, op);
    llvm.SetFastMathFlags(ordered, LLVMFastMathNoNaNs);
    return choose(e, has_nan, nan, ordered);
}

LLVMValueRef hide_float(struct emitter *e, LLVMValueRef value)
{
    return call_intrinsic(e, FENCE_INTRINSIC, llvm.TypeOf(value), 1, &value, 1);
}

static LLVMValueRef promote(struct emitter *e, struct operation *op)
{
    return hide_float(e, cast(e, op));
}

static LLVMValueRef to_integer(struct emitter *e, struct operation *op)
{
    bool is_signed = op->row->code == LLVMFPToSI;
    struct float_range range = is_signed ? RANGE_I64_S : RANGE_I64_U;
    if (op->result_type == e->i32)
        range = is_signed ? RANGE_I32_S : RANGE_I32_U;
    LLVMTypeRef f64 = e->types[TAPVM_F64];
    LLVMValueRef value = convert(e, LLVMFPExt, op->inputs[0], f64);
    trap_if(e, test_floats(e, LLVMRealUNO, value, value), TRAP_INVALID_CONVERSION);
    LLVMValueRef is_below = test_floats(e, LLVMRealOLE, value, llvm.ConstReal(f64, range.below));
    LLVMValueRef is_above = test_floats(e, LLVMRealOGE, value, llvm.ConstReal(f64, range.above));
    trap_if(e, apply(e, LLVMOr, is_below, is_above), TRAP_INTEGER_OVERFLOW);
    return cast(e, op);
}

static LLVMValueRef saturate(struct emitter *e, struct operation *op)
{
    return call_intrinsic(e, op->row->intrinsic, op->result_type, 2, op->inputs, 1);
}

/* clang-format off */
#define ROW(id, function, ...) [OP_##id] = {.emit = (function), .code = __VA_ARGS__}
#define INTEGERS(name, ...) ROW(I32_##name, __VA_ARGS__), ROW(I64_##name, __VA_ARGS__)
#define FLOATS(name, ...) ROW(F32_##name, __VA_ARGS__), ROW(F64_##name, __VA_ARGS__)

static const struct lowering rows[OPCODE_COUNT] = {
    INTEGERS(EQZ,             compare,         LLVMIntEQ,   NULL),
    INTEGERS(EQ,              compare,         LLVMIntEQ,   NULL),
    INTEGERS(NE,              compare,         LLVMIntNE,   NULL),
    INTEGERS(LT_S,            compare,         LLVMIntSLT,  NULL),
    INTEGERS(LT_U,            compare,         LLVMIntULT,  NULL),
    INTEGERS(GT_S,            compare,         LLVMIntSGT,  NULL),
    INTEGERS(GT_U,            compare,         LLVMIntUGT,  NULL),
    INTEGERS(LE_S,            compare,         LLVMIntSLE,  NULL),
    INTEGERS(LE_U,            compare,         LLVMIntULE,  NULL),
    INTEGERS(GE_S,            compare,         LLVMIntSGE,  NULL),
    INTEGERS(GE_U,            compare,         LLVMIntUGE,  NULL),
    INTEGERS(CLZ,             never_poison,    0,           "llvm.ctlz"),
    INTEGERS(CTZ,             never_poison,    0,           "llvm.cttz"),
    INTEGERS(POPCNT,          intrinsic,       0,           "llvm.ctpop"),
    INTEGERS(ADD,             binary,          LLVMAdd,     NULL),
    INTEGERS(SUB,             binary,          LLVMSub,     NULL),
    INTEGERS(MUL,             binary,          LLVMMul,     NULL),
    INTEGERS(DIV_S,           divide,          LLVMSDiv,    NULL),
    INTEGERS(DIV_U,           divide,          LLVMUDiv,    NULL),
    INTEGERS(REM_S,           divide,          LLVMSRem,    NULL),
    INTEGERS(REM_U,           divide,          LLVMURem,    NULL),
    INTEGERS(AND,             binary,          LLVMAnd,     NULL),
    INTEGERS(OR,              binary,          LLVMOr,      NULL),
    INTEGERS(XOR,             binary,          LLVMXor,     NULL),
    INTEGERS(SHL,             shift,           LLVMShl,     NULL),
    INTEGERS(SHR_S,           shift,           LLVMAShr,    NULL),
    INTEGERS(SHR_U,           shift,           LLVMLShr,    NULL),
    INTEGERS(ROTL,            rotate,          0,           "llvm.fshl"),
    INTEGERS(ROTR,            rotate,          0,           "llvm.fshr"),
    INTEGERS(EXTEND8_S,       extend_low_bits, 8,           NULL),
    INTEGERS(EXTEND16_S,      extend_low_bits, 16,          NULL),
    INTEGERS(TRUNC_F32_S,     to_integer,      LLVMFPToSI,  NULL),
    INTEGERS(TRUNC_F32_U,     to_integer,      LLVMFPToUI,  NULL),
    INTEGERS(TRUNC_F64_S,     to_integer,      LLVMFPToSI,  NULL),
    INTEGERS(TRUNC_F64_U,     to_integer,      LLVMFPToUI,  NULL),
    INTEGERS(TRUNC_SAT_F32_S, saturate,        0,           "llvm.fptosi.sat"),
    INTEGERS(TRUNC_SAT_F32_U, saturate,        0,           "llvm.fptoui.sat"),
    INTEGERS(TRUNC_SAT_F64_S, saturate,        0,           "llvm.fptosi.sat"),
    INTEGERS(TRUNC_SAT_F64_U, saturate,        0,           "llvm.fptoui.sat"),

    FLOATS(EQ,                compare_floats,  LLVMRealOEQ, NULL),
    FLOATS(NE,                compare_floats,  LLVMRealUNE, NULL),
    FLOATS(LT,                compare_floats,  LLVMRealOLT, NULL),
    FLOATS(GT,                compare_floats,  LLVMRealOGT, NULL),
    FLOATS(LE,                compare_floats,  LLVMRealOLE, NULL),
    FLOATS(GE,                compare_floats,  LLVMRealOGE, NULL),
    FLOATS(ABS,               intrinsic,       0,           "llvm.fabs"),
    FLOATS(NEG,               negate_floats,   0,           NULL),
    FLOATS(CEIL,              intrinsic,       0,           "llvm.ceil"),
    FLOATS(FLOOR,             intrinsic,       0,           "llvm.floor"),
    FLOATS(TRUNC,             intrinsic,       0,           "llvm.trunc"),
    FLOATS(NEAREST,           intrinsic,       0,           "llvm.roundeven"),
    FLOATS(SQRT,              intrinsic,       0,           "llvm.sqrt"),
    FLOATS(ADD,               binary,          LLVMFAdd,    NULL),
    FLOATS(SUB,               binary,          LLVMFSub,    NULL),
    FLOATS(MUL,               binary,          LLVMFMul,    NULL),
    FLOATS(DIV,               binary,          LLVMFDiv,    NULL),
    FLOATS(MIN,               min_or_max,      0,           "llvm.minimum"),
    FLOATS(MAX,               min_or_max,      0,           "llvm.maximum"),
    FLOATS(COPYSIGN,          intrinsic,       0,           "llvm.copysign"),
    FLOATS(CONVERT_I32_S,     cast,            LLVMSIToFP,  NULL),
    FLOATS(CONVERT_I32_U,     cast,            LLVMUIToFP,  NULL),
    FLOATS(CONVERT_I64_S,     cast,            LLVMSIToFP,  NULL),
    FLOATS(CONVERT_I64_U,     cast,            LLVMUIToFP,  NULL),

    ROW(I32_WRAP_I64,        cast,            LLVMTrunc,   NULL),
    ROW(I64_EXTEND_I32_S,    cast,            LLVMSExt,    NULL),
    ROW(I64_EXTEND_I32_U,    cast,            LLVMZExt,    NULL),
    ROW(I64_EXTEND32_S,      extend_low_bits, 32,          NULL),
    ROW(F32_DEMOTE_F64,      cast,            LLVMFPTrunc, NULL),
    ROW(F64_PROMOTE_F32,     promote,         LLVMFPExt,   NULL),
    ROW(I32_REINTERPRET_F32, cast,            LLVMBitCast, NULL),
    ROW(I64_REINTERPRET_F64, cast,            LLVMBitCast, NULL),
    ROW(F32_REINTERPRET_I32, cast,            LLVMBitCast, NULL),
    ROW(F64_REINTERPRET_I64, cast,            LLVMBitCast, NULL),
};
/* clang-format on */

bool emit_numeric(struct emitter *e)
{
    enum opcode opcode = e->scope->step->instruction.opcode;
    const struct opcode_effect *effect = &opcode_effects[opcode];
    if (!rows[opcode].emit)
        return false;
    struct operation op = {.row = &rows[opcode],
                           .input_count = effect->input_count,
                           .input_type = e->types[effect->inputs[0]],
                           .result_type = e->types[effect->result]};
    bool is_on_floats = type_is_in_vector(effect->inputs[0]) && type_is_in_vector(effect->result);
    for (unsigned i = op.input_count; i-- > 0;) {
        op.inputs[i] = pop_value(e);
        if (is_on_floats)
            op.inputs[i] = hide_float(e, op.inputs[i]);
    }
    push_value(e, effect->result, op.row->emit(e, &op));
    return true;
}

/* The signedness is that of a product's factors. Any other input is two halves. */
static LLVMValueRef pop_wide(struct emitter *e, enum opcode opcode, LLVMTypeRef wide)
{
    LLVMValueRef top =
        convert(e, opcode == OP_I64_MUL_WIDE_S ? LLVMSExt : LLVMZExt, pop_value(e), wide);
    if (opcode == OP_I64_MUL_WIDE_S || opcode == OP_I64_MUL_WIDE_U)
        return top;
    return apply(e, LLVMOr, apply(e, LLVMShl, top, llvm.ConstInt(wide, 64, false)),
                 convert(e, LLVMZExt, pop_value(e), wide));
}

void emit_wide_arithmetic(struct emitter *e)
{
    enum opcode opcode = e->scope->step->instruction.opcode;
    LLVMTypeRef wide = llvm.IntTypeInContext(e->context, 128);
    LLVMValueRef right = pop_wide(e, opcode, wide);
    LLVMValueRef left = pop_wide(e, opcode, wide);
    LLVMOpcode code = opcode == OP_I64_ADD128   ? LLVMAdd
                      : opcode == OP_I64_SUB128 ? LLVMSub
                                                : LLVMMul;
    LLVMValueRef result = apply(e, code, left, right);
    LLVMValueRef high = apply(e, LLVMLShr, result, llvm.ConstInt(wide, 64, false));
    push_value(e, TAPVM_I64, convert(e, LLVMTrunc, result, e->i64));
    push_value(e, TAPVM_I64, convert(e, LLVMTrunc, high, e->i64));
}

void emit_constant(struct emitter *e)
{
    const struct wasm_instruction *instruction = &e->scope->step->instruction;
    tapvm_type type = opcode_effects[instruction->opcode].result;
    bool is_narrow = type == TAPVM_I32 || type == TAPVM_F32;
    LLVMValueRef bits = llvm.ConstInt(is_narrow ? e->i32 : e->i64, instruction->bits[0], false);
    push_value(e, type, llvm.ConstBitCast(bits, e->types[type]));
}
