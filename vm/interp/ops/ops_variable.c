/* The handlers that move values between slots and globals. */
#include "vm/interp/ops/handler.h"

OP(op_copy)
{
    SLOT(0)->bits = SLOT(1)->bits;
    TAIL return NEXT(2);
}

OP(op_copy_low)
{
    SLOT(0)->bits = SLOT(1)->i32;
    TAIL return NEXT(2);
}

OP(op_constant)
{
    SLOT(0)->bits = INPUT(i64, CODE, 1);
    TAIL return NEXT(3);
}

OP(op_move)
{
    memmove(SLOT(0), SLOT(1), OPERAND(2) * sizeof(union slot));
    FORGET_ACCUMULATORS();
    TAIL return NEXT(3);
}

OP(op_clear)
{
    /* Four at a time may overshoot, into operands, which a new frame does not have yet. */
    union slot *slots = SLOT(0);
    for (const union slot *end = slots + OPERAND(1); slots < end; slots += SLOTS_CLEARED_BY_CALL)
        clear_slots(slots);
    TAIL return NEXT(2);
}

/* Compilers use select where a branch would be hard to predict, so this must not be one. */
#define SELECT_HANDLER(place)                                                                      \
    static OP(select_##place)                                                                      \
    {                                                                                              \
        enum {                                                                                     \
            FIRST = 1 + CELLS(i32, place)                                                          \
        };                                                                                         \
        uint64_t chosen = SLOT(FIRST)->bits;                                                       \
        MOVE_IF_ZERO(INPUT(i32, place, 1), chosen, SLOT(FIRST + 1)->bits);                         \
        SET_RESULT(i64, chosen);                                                                   \
        TAIL return NEXT(FIRST + 2);                                                               \
    }
SELECT_HANDLER(SLOT)
SELECT_HANDLER(ACC)
op_handler *const select_ops[] = {[IN_SLOT] = select_SLOT, [IN_ACC] = select_ACC};

OP(op_global_get)
{
    SET_RESULT(i64, GLOBAL(1)->bits);
    TAIL return NEXT(2);
}

OP(op_imported_global_get)
{
    SET_RESULT(i64, IMPORTED_GLOBAL(1)->bits);
    TAIL return NEXT(2);
}

#define GLOBAL_SET_HANDLER(place)                                                                  \
    static OP(global_set_##place)                                                                  \
    {                                                                                              \
        GLOBAL(CELLS(i64, place))->bits = INPUT(i64, place, 0);                                    \
        TAIL return NEXT(CELLS(i64, place) + 1);                                                   \
    }
GLOBAL_SET_HANDLER(SLOT)
GLOBAL_SET_HANDLER(ACC)
op_handler *const global_set_ops[] = {[IN_SLOT] = global_set_SLOT, [IN_ACC] = global_set_ACC};

OP(op_imported_global_set)
{
    IMPORTED_GLOBAL(1)->bits = SLOT(0)->bits;
    TAIL return NEXT(2);
}
