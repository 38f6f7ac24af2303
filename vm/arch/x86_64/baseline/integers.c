/* The operators on integers, and atomic accesses. A 32-bit instruction clears the upper half. */
#include "vm/arch/x86_64/baseline/encoding.h"
#include "vm/arch/x86_64/baseline/floats.h"
#include "vm/runtime/atomics.h"

/* Extensions of opcode 0xf7. */
enum {
    NEG = 3,
    MUL,
    IMUL,
    DIV,
    IDIV
};

static void compare(struct lowering *l, enum condition condition)
{
    struct operand right = operand_pop(l), left = operand_pop(l);
    struct place second = operand_place(l, &right);
    struct place first = second.kind == AN_IMMEDIATE && left.kind != IS_CONSTANT
                             ? operand_place(l, &left)
                             : in_register(operand_register(l, &left));
    push_comparison(l,
                    (struct comparison){condition, (uint8_t)value_bytes(left.type), first, second});
}

static void compare_with_zero(struct lowering *l)
{
    struct comparison comparison = pop_comparison(l);
    comparison.condition = opposite(comparison.condition);
    push_comparison(l, comparison);
}

/* As an i32 operator, for the i64 one of the same name too. */
static enum opcode as_i32(enum opcode opcode)
{
    return opcode >= OP_I64_CLZ ? opcode - (OP_I64_CLZ - OP_I32_CLZ) : opcode;
}

/* Go computes each address in 64 bits and then wraps it, which these can do at once. */
static tapvm_type low_bits_type(const struct lowering *l, tapvm_type type)
{
    return next_opcode(l) == OP_I32_WRAP_I64 ? TAPVM_I32 : type;
}

static void arithmetic(struct lowering *l, enum opcode opcode)
{
    struct assembly *a = &l->code;
    struct operand right = operand_pop(l), left = operand_pop(l);
    bool is_better_swapped =
        left.kind == IS_CONSTANT || (left.kind == IN_SLOT && right.kind == IN_REGISTER);
    if (opcode != OP_I32_SUB && is_better_swapped) {
        struct operand other = left;
        left = right;
        right = other;
    }
    tapvm_type type = low_bits_type(l, left.type);
    unsigned bytes = value_bytes(type);
    struct place by = operand_place(l, &right);
    unsigned base = left.kind == IN_SLOT ? cache_find(l, left.slot) : NO_REGISTER;
    if (opcode == OP_I32_ADD && base != NO_REGISTER && by.kind != AN_ADDRESS) {
        operand_register(l, &left);
        unsigned sum = result_register(l, type, &right);
        asm_address(a, sum,
                    by.kind == AN_IMMEDIATE ? at_offset(base, by.value)
                                            : at_index(base, by.reg, 0, 0),
                    bytes);
        return push_register(l, type, sum);
    }
    unsigned result = operand_as_result(l, &left, &right);
    if (opcode != OP_I32_MUL) {
        enum operation operation =
            opcode <= OP_I32_SUB ? DO_ADD + (opcode - OP_I32_ADD) : DO_AND + (opcode - OP_I32_AND);
        asm_operate(a, operation, in_register(result), by, bytes);
    } else if (by.kind == AN_IMMEDIATE) {
        encode(a, wide_if(bytes) | 0x69, result, in_register(result)); /* imul */
        put_word(a, by.value);
    } else {
        encode(a, wide_if(bytes) | MAP_0F | 0xaf, result, by); /* imul */
    }
    push_register(l, type, result);
}

/* The CPU masks the count as WebAssembly does. */
static void shift(struct lowering *l, enum opcode opcode)
{
    static const uint8_t extensions[] = {4, 7, 5, 0, 1}; /* shl, sar, shr, rol, ror */
    struct operand count = operand_pop(l), value = operand_pop(l);
    bool is_constant = count.kind == IS_CONSTANT;
    if (!is_constant)
        operand_load(l, RCX, &count);
    unsigned result = operand_as_result(l, &value, NULL);
    encode(&l->code, wide_if(value_bytes(value.type)) | (is_constant ? 0xc1 : 0xd3),
           extensions[opcode - OP_I32_SHL], in_register(result));
    if (is_constant)
        put_byte(&l->code, (uint8_t)count.bits);
    push_register(l, value.type, result);
}

/* Leaves rdx free, the left input in rax and the right in rcx, which it returns as it was. */
static struct operand pop_into_fixed_registers(struct lowering *l)
{
    struct operand right = operand_pop(l), left = operand_pop(l);
    operand_load(l, RCX, &right);
    if (l->owned & register_bit(RDX)) /* first, since a spill may use rax */
        register_claim(l, RDX);
    operand_load(l, RAX, &left);
    l->locked = 0;
    register_claim(l, RDX);
    return right;
}

/* idiv would fault on the least number. The quotient is a negation, and the remainder is 0. */
static void divide_by_minus_one(struct lowering *l, bool is_remainder, unsigned bytes,
                                uint32_t done)
{
    struct assembly *a = &l->code;
    uint32_t overflow = is_remainder ? NO_LABEL : trap_label(l, TRAP_INTEGER_OVERFLOW);
    uint32_t special = begin_cold(l);
    asm_constant(a, RDX, 0);
    encode(a, wide_if(bytes) | 0xf7, NEG, in_register(RAX));
    if (!is_remainder)
        asm_jump(a, IF_OVERFLOW, overflow);
    asm_jump(a, ALWAYS, done);
    end_cold(l);
    jump_if(l, in_register(RCX), IF_EQUAL, immediate(-1), bytes, special);
}

static void divide(struct lowering *l, enum opcode opcode)
{
    struct assembly *a = &l->code;
    bool is_signed = opcode == OP_I32_DIV_S || opcode == OP_I32_REM_S;
    bool is_remainder = opcode >= OP_I32_REM_S;
    struct operand *divisor = &l->stack[l->height - 1];
    if (!is_signed && divisor->kind == IS_CONSTANT && __builtin_popcountll(divisor->bits) == 1) {
        divisor->bits = is_remainder ? divisor->bits - 1 : (uint64_t)__builtin_ctzll(divisor->bits);
        return is_remainder ? arithmetic(l, OP_I32_AND) : shift(l, OP_I32_SHR_U);
    }
    struct operand right = pop_into_fixed_registers(l);
    unsigned bytes = value_bytes(right.type);
    uint32_t done = label_new(a);
    if (right.kind != IS_CONSTANT || (int32_t)right.bits <= 0) {
        jump_if_zero(l, RCX, trap_label(l, TRAP_DIVIDE_BY_ZERO));
        if (is_signed)
            divide_by_minus_one(l, is_remainder, bytes, done);
    }
    if (is_signed && bytes == sizeof(uint64_t))
        put_byte(a, 0x48);
    if (is_signed)
        put_byte(a, 0x99); /* cdq or cqo */
    else
        asm_constant(a, RDX, 0);
    encode(a, wide_if(bytes) | 0xf7, is_signed ? IDIV : DIV, in_register(RCX));
    label_bind(a, done);
    if (!is_remainder)
        asm_move(a, RDX, RAX);
    push_register(l, right.type, RDX);
}

/* bsr and bsf give no result for 0. */
static void count_bits(struct lowering *l, enum opcode opcode)
{
    struct assembly *a = &l->code;
    struct operand value = operand_pop(l);
    unsigned bytes = value_bytes(value.type), bits = 8 * bytes;
    struct place input = in_register(operand_register(l, &value));
    unsigned result = result_register(l, value.type, &value);
    if (opcode == OP_I32_POPCNT) {
        encode(a, PREFIX_F3 | wide_if(bytes) | MAP_0F | 0xb8, result, input);
    } else {
        bool is_leading = opcode == OP_I32_CLZ;
        encode(a, wide_if(bytes) | MAP_0F | (is_leading ? 0xbd : 0xbc), result, input);
        asm_constant(a, RAX, is_leading ? 2 * bits - 1 : bits);
        asm_move_if(a, IF_EQUAL, result, in_register(RAX));
        if (is_leading)
            asm_operate(a, DO_XOR, in_register(result), immediate(bits - 1), bytes);
    }
    push_register(l, value.type, result);
}

static void change_width(struct lowering *l, tapvm_type type, unsigned bytes, bool is_signed)
{
    struct operand value = operand_pop(l);
    struct place input = value.kind == IS_CONSTANT ? in_register(operand_register(l, &value))
                                                   : operand_place(l, &value);
    unsigned result = result_register(l, type, &value);
    if (is_signed)
        asm_load_signed(&l->code, result, input, bytes, value_bytes(type));
    else
        asm_load(&l->code, result, input, bytes);
    push_register(l, type, result);
}

static void rename_top(struct lowering *l, tapvm_type type)
{
    struct operand value = operand_pop(l);
    value.type = type;
    if (value.kind == IS_CONSTANT)
        value.bits = (uint32_t)value.bits;
    operand_push(l, value);
}

/* The step before may have given an i32 already: see low_bits_type. */
static void wrap(struct lowering *l)
{
    const struct operand *top = &l->stack[l->height - 1];
    if (top->type == TAPVM_I32 || top->kind == IS_CONSTANT || top->kind == IS_COMPARISON)
        rename_top(l, TAPVM_I32);
    else
        change_width(l, TAPVM_I32, sizeof(uint32_t), false);
}

static void push_halves(struct lowering *l, unsigned high)
{
    unsigned low = register_take(l, TAPVM_I64);
    asm_move(&l->code, low, RAX);
    push_register(l, TAPVM_I64, low);
    push_register(l, TAPVM_I64, high);
}

static void add_wide(struct lowering *l, bool subtracts)
{
    struct assembly *a = &l->code;
    operands_settle_below(l, l->height);
    operands_drop_to(l, l->height - 4);
    unsigned high = register_take(l, TAPVM_I64);
    asm_load(a, RAX, operand_slot(l, l->height), WORD_BYTES);
    asm_load(a, high, operand_slot(l, l->height + 1), WORD_BYTES);
    asm_operate(a, subtracts ? DO_SUBTRACT : DO_ADD, in_register(RAX),
                operand_slot(l, l->height + 2), WORD_BYTES);
    encode(a, WIDE | (subtracts ? 0x1b : 0x13), high,
           operand_slot(l, l->height + 3)); /* sbb, adc */
    push_halves(l, high);
}

static void multiply_wide(struct lowering *l, bool is_signed)
{
    operands_settle_below(l, l->height - 2); /* so that no spill uses rax later */
    pop_into_fixed_registers(l);
    encode(&l->code, WIDE | 0xf7, is_signed ? IMUL : MUL, in_register(RCX));
    push_halves(l, RDX);
}

bool lower_scalar(struct lowering *l)
{
    /* In the order of the opcodes. */
    static const enum condition conditions[] = {
        IF_EQUAL, IF_NOT_EQUAL,   IF_LESS,      IF_BELOW,    IF_GREATER,
        IF_ABOVE, IF_NOT_GREATER, IF_NOT_ABOVE, IF_NOT_LESS, IF_NOT_BELOW};
    enum opcode opcode = l->step->instruction.opcode;
    tapvm_type result = opcode_effects[opcode].result;
    switch (opcode >= OP_I64_CLZ && opcode <= OP_I64_ROTR ? as_i32(opcode) : opcode) {
    case OP_I32_EQZ:
    case OP_I64_EQZ:
    case OP_REF_IS_NULL:
        compare_with_zero(l);
        break;
    case OP_I32_EQ ... OP_I32_GE_U:
        compare(l, conditions[opcode - OP_I32_EQ]);
        break;
    case OP_I64_EQ ... OP_I64_GE_U:
        compare(l, conditions[opcode - OP_I64_EQ]);
        break;
    case OP_REF_EQ:
        compare(l, IF_EQUAL);
        break;
    case OP_I32_CLZ ... OP_I32_POPCNT:
        count_bits(l, as_i32(opcode));
        break;
    case OP_I32_ADD ... OP_I32_MUL:
    case OP_I32_AND ... OP_I32_XOR:
        arithmetic(l, as_i32(opcode));
        break;
    case OP_I32_DIV_S ... OP_I32_REM_U:
        divide(l, as_i32(opcode));
        break;
    case OP_I32_SHL ... OP_I32_ROTR:
        shift(l, as_i32(opcode));
        break;
    case OP_I32_WRAP_I64:
        wrap(l);
        break;
    case OP_I64_EXTEND_I32_U:
        rename_top(l, low_bits_type(l, TAPVM_I64));
        break;
    case OP_I32_EXTEND8_S:
    case OP_I64_EXTEND8_S:
        change_width(l, result, sizeof(int8_t), true);
        break;
    case OP_I32_EXTEND16_S:
    case OP_I64_EXTEND16_S:
        change_width(l, result, sizeof(int16_t), true);
        break;
    case OP_I64_EXTEND_I32_S:
    case OP_I64_EXTEND32_S:
        change_width(l, result, sizeof(int32_t), true);
        break;
    case OP_I64_ADD128 ... OP_I64_SUB128:
        add_wide(l, opcode == OP_I64_SUB128);
        break;
    case OP_I64_MUL_WIDE_S ... OP_I64_MUL_WIDE_U:
        multiply_wide(l, opcode == OP_I64_MUL_WIDE_S);
        break;
    default:
        return lower_float(l);
    }
    return true;
}

/* Leaves the old value in rax. */
static void change_bits(struct lowering *l, enum operation operation, unsigned value,
                        unsigned bytes)
{
    struct assembly *a = &l->code;
    unsigned changed = register_take(l, TAPVM_I64);
    uint32_t again = label_new(a);
    asm_load(a, RAX, at_offset(RCX, 0), bytes);
    label_bind(a, again);
    asm_move(a, changed, RAX);
    asm_operate(a, operation, in_register(changed), in_register(value), WORD_BYTES);
    encode(a, LOCK | sized(MAP_0F | 0xb1, bytes), changed, at_offset(RCX, 0)); /* cmpxchg */
    asm_jump(a, IF_NOT_EQUAL, again);
}

void lower_atomic_access(struct lowering *l, struct operand values[static 2])
{
    struct assembly *a = &l->code;
    const struct opcode_effect *effect = &opcode_effects[l->step->instruction.opcode];
    enum atomic_operation operation = atomic_operation_of(l->step->instruction.opcode);
    unsigned bytes = effect->access_bytes;
    struct place place = at_offset(RCX, 0), old = in_register(RAX);
    unsigned reg = operation == ATOMIC_LOAD
                       ? register_take(l, effect->result)
                       : operand_writable(l, &values[operation == ATOMIC_COMPARE_EXCHANGE]);
    switch (operation) {
    case ATOMIC_LOAD:
        old = place;
        break;
    case ATOMIC_STORE:
    case ATOMIC_EXCHANGE:
        encode(a, sized(0x87, bytes), reg, place); /* xchg */
        old = in_register(reg);
        break;
    case ATOMIC_ADD:
    case ATOMIC_SUB:
        if (operation == ATOMIC_SUB)
            encode(a, WIDE | 0xf7, NEG, in_register(reg));
        encode(a, LOCK | sized(MAP_0F | 0xc1, bytes), reg, place); /* xadd */
        old = in_register(reg);
        break;
    case ATOMIC_COMPARE_EXCHANGE:
        operand_load(l, RAX, &values[0]);
        encode(a, LOCK | sized(MAP_0F | 0xb1, bytes), reg, place); /* cmpxchg */
        break;
    default:
        change_bits(l, DO_AND + (operation - ATOMIC_AND), reg, bytes);
    }
    if (!effect->result_count)
        return;
    asm_load(a, reg, old, bytes);
    push_register(l, effect->result, reg);
}

void lower_fence(struct lowering *l)
{
    encode(&l->code, MAP_0F | 0xae, 6, in_register(RAX)); /* mfence */
}
