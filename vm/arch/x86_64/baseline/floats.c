/* The operators on floats, in SSE. Only the lowest lane of a register means anything. */
#include "vm/arch/x86_64/baseline/floats.h"

#include "vm/arch/x86_64/baseline/encoding.h"
#include "vm/runtime/float_range.h"

enum {
    ANDPS = MAP_0F | 0x54,
    ORPS = MAP_0F | 0x56,
    XORPS = MAP_0F | 0x57
};
/* For scalar_float. */
enum {
    FROM_INTEGER = 0x2a,
    TO_INTEGER = 0x2c,
    SQRT = 0x51,
    ADD = 0x58,
    MUL,
    TO_OTHER_FLOAT,
    SUB = 0x5c,
    MIN_OF,
    DIV,
    MAX_OF,
    COMPARE = 0xc2
};

static uint64_t sign_bit(unsigned bytes)
{
    return UINT64_C(1) << (bytes == sizeof(uint32_t) ? 31 : 63);
}

static struct place double_constant(struct assembly *a, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return vector_of(a, bits);
}

/* Each is put as "above", which a NaN is not. */
static void order(struct lowering *l, enum opcode opcode, unsigned bytes)
{
    struct operand right = operand_pop(l), left = operand_pop(l);
    bool is_less = opcode == OP_F32_LT || opcode == OP_F32_LE;
    struct place greater = in_register(operand_register(l, is_less ? &right : &left));
    push_comparison(l, (struct comparison){opcode <= OP_F32_GT ? IF_ABOVE : IF_NOT_BELOW,
                                           (uint8_t)bytes, greater,
                                           operand_place(l, is_less ? &left : &right)});
}

static void equality(struct lowering *l, bool is_equal, unsigned bytes)
{
    struct assembly *a = &l->code;
    struct operand right = operand_pop(l), left = operand_pop(l);
    unsigned other = operand_register(l, &right), result = register_take(l, TAPVM_I32);
    operand_load(l, XMM15, &left);
    encode(a, scalar_float(COMPARE, bytes), XMM15, in_register(other));
    put_byte(a, is_equal ? 0 : 4);
    asm_load(a, result, in_register(XMM15), sizeof(uint32_t));
    asm_operate(a, DO_AND, in_register(result), immediate(1), sizeof(uint32_t));
    push_register(l, TAPVM_I32, result);
}

static void unary(struct lowering *l, enum opcode opcode, unsigned bytes)
{
    static const uint8_t roundings[] = {UPWARDS, DOWNWARDS, TOWARDS_ZERO, TO_NEAREST};
    struct assembly *a = &l->code;
    struct operand value = operand_pop(l);
    unsigned reg = operand_as_result(l, &value, NULL);
    if (opcode == OP_F32_ABS) {
        encode(a, ANDPS, reg, vector_of(a, sign_bit(bytes) - 1));
    } else if (opcode == OP_F32_NEG) {
        encode(a, XORPS, reg, vector_of(a, sign_bit(bytes)));
    } else if (opcode == OP_F32_SQRT) {
        encode(a, scalar_float(SQRT, bytes), reg, in_register(reg));
    } else {
        encode(a, PREFIX_66 | MAP_0F3A | (bytes == sizeof(float) ? 0x0a : 0x0b), reg,
               in_register(reg));
        put_byte(a, roundings[opcode - OP_F32_CEIL]);
    }
    push_register(l, value.type, reg);
}

/* minss and maxss give their second input for a NaN, and for two zeros. */
static void extreme(struct lowering *l, bool is_minimum, unsigned reg, struct place other,
                    unsigned bytes)
{
    struct assembly *a = &l->code;
    uint32_t done = label_new(a), unordered = begin_cold(l);
    encode(a, scalar_float(ADD, bytes), reg, other);
    asm_jump(a, ALWAYS, done);
    uint32_t alike = begin_cold(l);
    asm_jump(a, IF_UNORDERED, unordered);
    encode(a, is_minimum ? ORPS : ANDPS, reg, other);
    asm_jump(a, ALWAYS, done);
    end_cold(l);
    jump_if(l, in_register(reg), IF_EQUAL, other, bytes, alike);
    encode(a, scalar_float(is_minimum ? MIN_OF : MAX_OF, bytes), reg, other);
    label_bind(a, done);
}

static void binary(struct lowering *l, enum opcode opcode, unsigned bytes)
{
    static const uint8_t operators[] = {ADD, SUB, MUL, DIV};
    struct assembly *a = &l->code;
    struct operand right = operand_pop(l), left = operand_pop(l);
    struct place other =
        opcode <= OP_F32_DIV ? operand_place(l, &right) : in_register(operand_register(l, &right));
    unsigned reg = operand_as_result(l, &left, &right);
    if (opcode <= OP_F32_DIV) {
        encode(a, scalar_float(operators[opcode - OP_F32_ADD], bytes), reg, other);
    } else if (opcode == OP_F32_COPYSIGN) {
        asm_move(a, XMM15, other.reg);
        encode(a, XORPS, XMM15, in_register(reg));
        encode(a, ANDPS, XMM15, vector_of(a, sign_bit(bytes)));
        encode(a, XORPS, reg, in_register(XMM15));
    } else {
        extreme(l, opcode == OP_F32_MIN, reg, other, bytes);
    }
    push_register(l, left.type, reg);
}

struct truncation {
    bool is_signed, saturates;
    unsigned bytes; /* of the integer */
};

/* Where a truncation goes with a float that no integer stands for. */
static uint32_t out_of_range(struct lowering *l, struct truncation how, enum trap_kind trap,
                             uint64_t saturated, uint32_t done)
{
    if (!how.saturates)
        return trap_label(l, trap);
    uint32_t label = begin_cold(l);
    asm_constant(&l->code, RAX, saturated);
    asm_jump(&l->code, ALWAYS, done);
    end_cold(l);
    return label;
}

/* For the float in xmm15, whose truncation in rax looks wrong. Returns the label of this path. */
static uint32_t truncate_slowly(struct lowering *l, struct truncation how, unsigned float_bytes,
                                uint32_t done)
{
    struct assembly *a = &l->code;
    bool is_wide = how.bytes == sizeof(uint64_t);
    struct float_range range = is_wide ? (how.is_signed ? RANGE_I64_S : RANGE_I64_U)
                                       : (how.is_signed ? RANGE_I32_S : RANGE_I32_U);
    uint64_t least = how.is_signed ? sign_bit(how.bytes) : 0;
    uint32_t invalid = out_of_range(l, how, TRAP_INVALID_CONVERSION, 0, done);
    uint32_t too_low = out_of_range(l, how, TRAP_INTEGER_OVERFLOW, least, done);
    uint32_t too_high = out_of_range(l, how, TRAP_INTEGER_OVERFLOW, least - 1, done);
    struct place value = in_register(XMM15);
    uint32_t label = begin_cold(l);
    if (float_bytes == sizeof(float))
        encode(a, scalar_float(TO_OTHER_FLOAT, float_bytes), XMM15, value);
    jump_if(l, value, IF_UNORDERED, double_constant(a, range.below), sizeof(double), invalid);
    asm_jump(a, IF_NOT_ABOVE, too_low);
    jump_if(l, value, IF_NOT_BELOW, double_constant(a, range.above), sizeof(double), too_high);
    if (is_wide && !how.is_signed) {
        encode(a, scalar_float(SUB, sizeof(double)), XMM15, double_constant(a, 0x1p64));
        encode(a, WIDE | scalar_float(TO_INTEGER, sizeof(double)), RAX, value);
    }
    asm_jump(a, ALWAYS, done);
    end_cold(l);
    return label;
}

/* cvttsd2si gives the least 64-bit number for all that it cannot convert. */
static void truncate_float(struct lowering *l, const struct opcode_effect *effect, bool is_signed,
                           bool saturates)
{
    struct assembly *a = &l->code;
    struct truncation how = {is_signed, saturates, value_bytes(effect->result)};
    struct operand value = operand_pop(l);
    unsigned float_bytes = value_bytes(value.type),
             result = result_register(l, effect->result, NULL);
    uint32_t done = label_new(a), slowly = truncate_slowly(l, how, float_bytes, done);
    struct place integer = in_register(RAX);
    operand_load(l, XMM15, &value);
    encode(a, WIDE | scalar_float(TO_INTEGER, float_bytes), RAX, in_register(XMM15));
    if (how.bytes == sizeof(uint64_t)) {
        jump_if(l, integer, is_signed ? IF_OVERFLOW : IF_NEGATIVE, immediate(is_signed), WORD_BYTES,
                slowly);
    } else {
        if (is_signed)
            asm_load_signed(a, RCX, integer, sizeof(int32_t), WORD_BYTES);
        else
            asm_load(a, RCX, integer, sizeof(uint32_t));
        jump_if(l, integer, IF_NOT_EQUAL, in_register(RCX), WORD_BYTES, slowly);
    }
    label_bind(a, done);
    asm_load(a, result, integer, how.bytes);
    push_register(l, effect->result, result);
}

/* Half of it, with the lowest bit kept for the rounding, converts as a signed number. */
static void convert_large(struct lowering *l, unsigned to, unsigned from, unsigned bytes,
                          uint32_t done)
{
    struct assembly *a = &l->code;
    uint32_t large = begin_cold(l);
    asm_move(a, RAX, from);
    asm_move(a, RCX, from);
    asm_operate(a, DO_SHIFT_RIGHT, in_register(RAX), immediate(1), WORD_BYTES);
    asm_operate(a, DO_AND, in_register(RCX), immediate(1), WORD_BYTES);
    asm_operate(a, DO_OR, in_register(RAX), in_register(RCX), WORD_BYTES);
    encode(a, WIDE | scalar_float(FROM_INTEGER, bytes), to, in_register(RAX));
    encode(a, scalar_float(ADD, bytes), to, in_register(to));
    asm_jump(a, ALWAYS, done);
    end_cold(l);
    jump_if(l, in_register(from), IF_NEGATIVE, immediate(0), WORD_BYTES, large);
}

static void convert_integer(struct lowering *l, tapvm_type type, bool is_signed)
{
    struct assembly *a = &l->code;
    struct operand value = operand_pop(l);
    unsigned from = operand_register(l, &value), to = result_register(l, type, NULL);
    uint32_t done = label_new(a);
    asm_constant(a, to, 0); /* or it would wait for the register's last value */
    if (value.type == TAPVM_I64 && !is_signed)
        convert_large(l, to, from, value_bytes(type), done);
    uint32_t width = value.type == TAPVM_I32 && is_signed ? 0 : WIDE;
    encode(a, width | scalar_float(FROM_INTEGER, value_bytes(type)), to, in_register(from));
    label_bind(a, done);
    push_register(l, type, to);
}

static void convert_float(struct lowering *l, tapvm_type type)
{
    struct operand value = operand_pop(l);
    unsigned reg = operand_as_result(l, &value, NULL);
    encode(&l->code, scalar_float(TO_OTHER_FLOAT, value_bytes(value.type)), reg, in_register(reg));
    push_register(l, type, reg);
}

static void reinterpret(struct lowering *l, tapvm_type type)
{
    struct operand value = operand_pop(l);
    unsigned from = operand_register(l, &value), to = result_register(l, type, NULL);
    if (type_is_in_vector(type)) /* movd */
        encode(&l->code, PREFIX_66 | wide_if(value_bytes(type)) | MAP_0F | 0x6e, to,
               in_register(from));
    else
        asm_load(&l->code, to, in_register(from), value_bytes(type));
    push_register(l, type, to);
}

/* As an f32 operator, for the f64 one of the same name too. */
static enum opcode as_f32(enum opcode opcode)
{
    if (opcode >= OP_F64_EQ && opcode <= OP_F64_GE)
        return opcode - (OP_F64_EQ - OP_F32_EQ);
    if (opcode >= OP_F64_ABS && opcode <= OP_F64_COPYSIGN)
        return opcode - (OP_F64_ABS - OP_F32_ABS);
    if (opcode >= OP_F64_CONVERT_I32_S && opcode <= OP_F64_PROMOTE_F32)
        return opcode - (OP_F64_CONVERT_I32_S - OP_F32_CONVERT_I32_S);
    return opcode;
}

/* In each run of conversions the signed and the unsigned alternate. */
static bool is_signed_from(enum opcode opcode, enum opcode first)
{
    return (opcode - first) % 2 == 0;
}

bool lower_float(struct lowering *l)
{
    const struct opcode_effect *effect = &opcode_effects[l->step->instruction.opcode];
    enum opcode opcode = as_f32(l->step->instruction.opcode);
    unsigned bytes = value_bytes(effect->inputs[0]);
    switch (opcode) {
    case OP_F32_EQ ... OP_F32_NE:
        equality(l, opcode == OP_F32_EQ, bytes);
        break;
    case OP_F32_LT ... OP_F32_GE:
        order(l, opcode, bytes);
        break;
    case OP_F32_ABS ... OP_F32_SQRT:
        unary(l, opcode, bytes);
        break;
    case OP_F32_ADD ... OP_F32_COPYSIGN:
        binary(l, opcode, bytes);
        break;
    case OP_I32_TRUNC_F32_S ... OP_I32_TRUNC_F64_U:
    case OP_I64_TRUNC_F32_S ... OP_I64_TRUNC_F64_U:
        truncate_float(l, effect, is_signed_from(opcode, OP_I32_TRUNC_F32_S), false);
        break;
    case OP_I32_TRUNC_SAT_F32_S ... OP_I64_TRUNC_SAT_F64_U:
        truncate_float(l, effect, is_signed_from(opcode, OP_I32_TRUNC_SAT_F32_S), true);
        break;
    case OP_F32_CONVERT_I32_S ... OP_F32_CONVERT_I64_U:
        convert_integer(l, effect->result, is_signed_from(opcode, OP_F32_CONVERT_I32_S));
        break;
    case OP_F32_DEMOTE_F64:
        convert_float(l, effect->result);
        break;
    case OP_I32_REINTERPRET_F32 ... OP_F64_REINTERPRET_I64:
        reinterpret(l, effect->result);
        break;
    default:
        return false;
    }
    return true;
}
