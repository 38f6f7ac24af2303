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
