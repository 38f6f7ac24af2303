/* The handlers that branch within a function. */
#include "vm/interp/ops/handler.h"

/* `ip` is the cell that names the target. No accumulator is live at a target. */
OUT_OF_LINE static OP(poll_at_branch)
{
    int32_t distance = (int32_t)*ip;
    ip = (const cell *)((const char *)ip + distance);
    if (distance > 0) {
        /* Only a loop is a safepoint. Ask again at the next branch. */
        budget = 1;
        TAIL return RUN(ip);
    }
    frame->ip = ip;
    CONTINUE_WITH(safepoint_at_loop(frame))
}

OUT_OF_LINE static OP(enter_compiled)
{
    uint32_t offset = OPERAND(0);
    frame->ip = ip;
    instance->store->budget = budget;
    struct frame *next = enter_compiled_loop(frame, offset);
    budget = instance->store->budget;
    if (next == frame && frame->ip == ip)
        frame->ip = &OPERAND(1);
    CONTINUE_WITH(next)
}

OP(op_outer_loop)
{
    if (UNLIKELY(atomic_load_explicit(&frame->function->native.installed, memory_order_relaxed)))
        TAIL return PASS_TO(enter_compiled, ip);
    TAIL return NEXT(1);
}

#define BRANCH_TO(target_cell)                                                                     \
    ip = (target_cell);                                                                            \
    if (UNLIKELY(--budget == 0))                                                                   \
        TAIL return PASS_TO(poll_at_branch, ip);                                                   \
    ip = (const cell *)((const char *)ip + (int32_t)*ip);                                          \
    TAIL return RUN(ip);

TERMINATOR(jump, BRANCH_TO(&OPERAND(0)))
const struct terminator jump_op = HANDLERS_OF(jump);

#define BRANCH_HANDLER(left, right, id, type, expression)                                          \
    TERMINATOR(IF_##id##_##left##_##right, {                                                       \
        enum {                                                                                     \
            TARGET = CELLS(type, left) + CELLS(type, right)                                        \
        };                                                                                         \
        type a = INPUT(type, left, 0);                                                             \
        type b = INPUT(type, right, CELLS(type, left));                                            \
        if (!(expression))                                                                         \
            TAIL return NEXT(TARGET + 1);                                                          \
        BRANCH_TO(&OPERAND(TARGET))                                                                \
    })

#define CONDITIONS(id, negation, type, expression)                                                 \
    EACH_PAIR_OF_PLACES(BRANCH_HANDLER, id, type, expression)                                      \
    EACH_PAIR_OF_PLACES(BRANCH_HANDLER, negation, type, !(expression))
#include "vm/interp/ops/conditions.def"
#undef CONDITIONS

const struct terminator branch_ops[CONDITION_COUNT][PLACE_COUNT][PLACE_COUNT] = {
#define BRANCH_FORM(left, right, id)                                                               \
    [IF_##id][IN_##left][IN_##right] = HANDLERS_OF(IF_##id##_##left##_##right),
#define CONDITIONS(id, negation, ...)                                                              \
    EACH_PAIR_OF_PLACES(BRANCH_FORM, id) EACH_PAIR_OF_PLACES(BRANCH_FORM, negation)
#include "vm/interp/ops/conditions.def"
};

#define CAST_BRANCH_HANDLER(name, if_succeeds)                                                     \
    TERMINATOR(name, {                                                                             \
        if (CAST_SUCCEEDS(0) != (if_succeeds))                                                     \
            TAIL return NEXT(CAST_CELLS + 1);                                                      \
        BRANCH_TO(&OPERAND(CAST_CELLS))                                                            \
    })
CAST_BRANCH_HANDLER(if_cast_fails, false)
CAST_BRANCH_HANDLER(if_cast_succeeds, true)
const struct terminator cast_branch_ops[] = {HANDLERS_OF(if_cast_fails),
                                             HANDLERS_OF(if_cast_succeeds)};

#define TABLE_JUMP_HANDLER(place)                                                                  \
    TERMINATOR(table_jump_##place, {                                                               \
        const cell *count = &OPERAND(CELLS(i32, place));                                           \
        i32 index = INPUT(i32, place, 0);                                                          \
        BRANCH_TO(count + 1 + (index < *count ? index : *count))                                   \
    })
TABLE_JUMP_HANDLER(SLOT)
TABLE_JUMP_HANDLER(ACC)
const struct terminator table_jump_ops[] = {
    [IN_SLOT] = HANDLERS_OF(table_jump_SLOT),
    [IN_ACC] = HANDLERS_OF(table_jump_ACC),
};
