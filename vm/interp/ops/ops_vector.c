/* The handlers that compute and move vectors. Most are expanded from vector_ops.def. */
#include "vm/arch/vector.h"
#include "vm/interp/ops/handler.h"

#define UNARY(id, type, expression)                                                                \
    static OP(id)                                                                                  \
    {                                                                                              \
        type a = INPUT(type, SLOT, 1);                                                             \
        SET_VECTOR(expression);                                                                    \
        TAIL return NEXT(2);                                                                       \
    }

#define BINARY(id, type, expression)                                                               \
    static OP(id)                                                                                  \
    {                                                                                              \
        type a = INPUT(type, SLOT, 1);                                                             \
        type b = INPUT(type, SLOT, 2);                                                             \
        SET_VECTOR(expression);                                                                    \
        TAIL return NEXT(3);                                                                       \
    }

#define TERNARY(id, type, expression)                                                              \
    static OP(id)                                                                                  \
    {                                                                                              \
        type a = INPUT(type, SLOT, 1);                                                             \
        type b = INPUT(type, SLOT, 2);                                                             \
        type c = INPUT(type, SLOT, 3);                                                             \
        SET_VECTOR(expression);                                                                    \
        TAIL return NEXT(4);                                                                       \
    }

#define TEST(id, type, expression)                                                                 \
    static OP(id)                                                                                  \
    {                                                                                              \
        type a = INPUT(type, SLOT, 1);                                                             \
        SET_RESULT(i32, expression);                                                               \
        TAIL return NEXT(2);                                                                       \
    }

#define SHIFT(id, shape, expression)                                                               \
    static OP(id)                                                                                  \
    {                                                                                              \
        shape a = INPUT(shape, SLOT, 1);                                                           \
        int b = (int)(INPUT(i32, SLOT, 2) % (8 * sizeof(a[0])));                                   \
        SET_VECTOR(expression);                                                                    \
        TAIL return NEXT(3);                                                                       \
    }

#define REPLACE(id, lane, splat)                                                                   \
    static OP(id)                                                                                  \
    {                                                                                              \
        lane b = (lane)SLOT(2)->bits;                                                              \
        SET_VECTOR(with_lane(INPUT(v128, SLOT, 1), sizeof(b), OPERAND(3), splat));                 \
        TAIL return NEXT(4);                                                                       \
    }

#define EXTRACT(id, lane, result_type)                                                             \
    static OP(id)                                                                                  \
    {                                                                                              \
        lane value;                                                                                \
        memcpy(&value, &SLOT(1)->v128[OPERAND(2) * sizeof(value)], sizeof(value));                 \
        SET_RESULT(result_type, value);                                                            \
        TAIL return NEXT(3);                                                                       \
    }

#define WIDENING(to, from, extend, multiply)                                                       \
    UNARY(to##_EXTEND_LOW_##from, v128, extend(a))                                                 \
    UNARY(to##_EXTEND_HIGH_##from, v128, extend(high_half(a)))                                     \
    BINARY(to##_EXTMUL_LOW_##from, v128, multiply(extend(a), extend(b)))                           \
    BINARY(to##_EXTMUL_HIGH_##from, v128, multiply(extend(high_half(a)), extend(high_half(b))))

#include "vm/interp/ops/vector_ops.def"
#undef UNARY
#undef BINARY
#undef TERNARY
#undef TEST
#undef SHIFT
#undef REPLACE
#undef EXTRACT

static OP(constant)
{
    SET_VECTOR(INPUT(v128, CODE, 1));
    TAIL return NEXT(1 + VECTOR_CELLS);
}

static OP(shuffle)
{
    u8x16 lanes = INPUT(u8x16, CODE, 3);
    SET_VECTOR(SHUFFLE_PAIR(INPUT(v128, SLOT, 1), INPUT(v128, SLOT, 2), lanes));
    TAIL return NEXT(3 + VECTOR_CELLS);
}

op_handler *const vector_ops[OPCODE_COUNT] = {
    [OP_V128_CONST] = constant,
    [OP_I8X16_SHUFFLE] = shuffle,
#define UNARY(id, ...) [OP_##id] = (id),
#define BINARY UNARY
#define TERNARY UNARY
#define TEST UNARY
#define SHIFT UNARY
#define REPLACE UNARY
#define EXTRACT UNARY
#include "vm/interp/ops/vector_ops.def"
};

OP(op_vector_copy)
{
    *SLOT(0) = *SLOT(1);
    TAIL return NEXT(2);
}

OP(op_vector_select)
{
    *SLOT(0) = *SLOT(1 + !INPUT(i32, SLOT, 3));
    TAIL return NEXT(4);
}

OP(op_vector_global_get)
{
    *SLOT(0) = *GLOBAL(1);
    TAIL return NEXT(2);
}

OP(op_imported_vector_global_get)
{
    *SLOT(0) = *IMPORTED_GLOBAL(1);
    TAIL return NEXT(2);
}

OP(op_vector_global_set)
{
    *GLOBAL(1) = *SLOT(0);
    TAIL return NEXT(2);
}

OP(op_imported_vector_global_set)
{
    *IMPORTED_GLOBAL(1) = *SLOT(0);
    TAIL return NEXT(2);
}
