/* The handlers of the numeric operators, expanded from numeric.def. */
#include <math.h>

#include "vm/interp/ops/handler.h"
#include "vm/runtime/float_range.h"

INLINE enum trap_kind divisor_trap(uint64_t divisor)
{
    return divisor ? NO_TRAP : TRAP_DIVIDE_BY_ZERO;
}

INLINE enum trap_kind quotient_trap(int64_t dividend, int64_t divisor, int64_t smallest)
{
    return dividend == smallest && divisor == -1 ? TRAP_INTEGER_OVERFLOW
                                                 : divisor_trap((uint64_t)divisor);
}

INLINE enum trap_kind conversion_trap(double value, struct float_range range)
{
    if (value > range.below && value < range.above)
        return NO_TRAP;
    return isnan(value) ? TRAP_INVALID_CONVERSION : TRAP_INTEGER_OVERFLOW;
}

/* Adding makes a signalling NaN quiet, which libm's functions need not do. */
#define ROUNDED(function, a) (isnan(a) ? (a) + (a) : function(a))
#define MINIMUM(a, b)                                                                              \
    (isunordered(a, b) ? (a) + (b) : (a) < (b) || ((a) == (b) && signbit(a)) ? (a) : (b))
#define MAXIMUM(a, b)                                                                              \
    (isunordered(a, b) ? (a) + (b) : (a) > (b) || ((a) == (b) && signbit(b)) ? (a) : (b))
#define SATURATED(type, a, range, least, most)                                                     \
    (isnan(a) ? 0 : (a) <= (range).below ? (least) : (a) >= (range).above ? (most) : (type)(a))

#define FINISH(result_type, trap, expression, cells)                                               \
    enum trap_kind kind = (trap);                                                                  \
    if (UNLIKELY(kind != NO_TRAP))                                                                 \
        TAIL return TRAP(kind);                                                                    \
    SET_RESULT(result_type, expression);                                                           \
    TAIL return NEXT(1 + (cells));

#define UNARY_HANDLER(place, id, type, result_type, trap, expression)                              \
    static OP(id##_##place##_SLOT)                                                                 \
    {                                                                                              \
        type a = INPUT(type, place, 1);                                                            \
        FINISH(result_type, trap, expression, CELLS(type, place))                                  \
    }

#define BINARY_HANDLER(left, right, id, type, result_type, trap, expression)                       \
    static OP(id##_##left##_##right)                                                               \
    {                                                                                              \
        type a = INPUT(type, left, 1);                                                             \
        type b = INPUT(type, right, 1 + CELLS(type, left));                                        \
        FINISH(result_type, trap, expression, CELLS(type, left) + CELLS(type, right))              \
    }

#define UNARY(id, ...)                                                                             \
    UNARY_HANDLER(SLOT, id, __VA_ARGS__)                                                           \
    UNARY_HANDLER(ACC, id, __VA_ARGS__)                                                            \
    static op_forms id##_forms = {FORM(SLOT, SLOT, id) FORM(ACC, SLOT, id)};
#define BINARY(id, ...)                                                                            \
    EACH_PAIR_OF_PLACES(BINARY_HANDLER, id, __VA_ARGS__)                                           \
    static op_forms id##_forms = {EACH_PAIR_OF_PLACES(FORM, id)};
#include "vm/interp/ops/numeric.def"
#undef UNARY
#undef BINARY

op_forms *const numeric_ops[OPCODE_COUNT] = {
#define UNARY(id, ...) [OP_##id] = &id##_forms,
#define BINARY UNARY
#include "vm/interp/ops/numeric.def"
};

typedef unsigned __int128 u128;

#define HALF(n) INPUT(i64, SLOT, 2 + (n))
#define WHOLE(n) ((u128)HALF((n) + 1) << 64 | HALF(n))
#define WIDE(id, input_count, expression)                                                          \
    static OP(id)                                                                                  \
    {                                                                                              \
        u128 result = (expression);                                                                \
        SLOT(0)->bits = (uint64_t)result;                                                          \
        SLOT(1)->bits = acc = (uint64_t)(result >> 64);                                            \
        TAIL return NEXT(2 + (input_count));                                                       \
    }
WIDE(add128, 4, WHOLE(0) + WHOLE(2))
WIDE(sub128, 4, WHOLE(0) - WHOLE(2))
WIDE(multiply_signed, 2, (u128)((__int128)(int64_t)HALF(0) * (int64_t)HALF(1)))
WIDE(multiply_unsigned, 2, (u128)HALF(0) * HALF(1))

op_handler *const wide_ops[OPCODE_COUNT] = {
    [OP_I64_ADD128] = add128,
    [OP_I64_SUB128] = sub128,
    [OP_I64_MUL_WIDE_S] = multiply_signed,
    [OP_I64_MUL_WIDE_U] = multiply_unsigned,
};
