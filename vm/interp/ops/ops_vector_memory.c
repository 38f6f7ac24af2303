/* The handlers that load and store vectors. They fault as those of ops_memory.c do. */
#include "vm/arch/vector.h"
#include "vm/interp/ops/handler.h"

#define LOAD(id, ...)                                                                              \
    ACCESS static OP(id)                                                                           \
    {                                                                                              \
        v128 loaded;                                                                               \
        FETCH(INPUT(i32, SLOT, 1), 2, loaded, __VA_ARGS__);                                        \
        SET_VECTOR(loaded);                                                                        \
        TAIL return NEXT(3);                                                                       \
    }
EACH_VECTOR_LOAD(LOAD)

ACCESS static OP(store)
{
    PUT(INPUT(i32, SLOT, 0), 2, INPUT(v128, SLOT, 1), VECTOR_STORE);
    TAIL return NEXT(3);
}

/* The three accesses that are as wide as one lane. */
#define LANE_ACCESSES(bits, shape)                                                                 \
    ACCESS static OP(load##bits##_splat)                                                           \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        FETCH(INPUT(i32, SLOT, 1), 2, lane, LANE_LOAD);                                            \
        SET_VECTOR((shape){0} + lane);                                                             \
        TAIL return NEXT(3);                                                                       \
    }                                                                                              \
    ACCESS static OP(load##bits##_lane)                                                            \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        FETCH(INPUT(i32, SLOT, 1), 3, lane, LANE_LOAD);                                            \
        v128 splat = (v128)((shape){0} + lane);                                                    \
        SET_VECTOR(with_lane(INPUT(v128, SLOT, 2), sizeof(lane), OPERAND(4), splat));              \
        TAIL return NEXT(5);                                                                       \
    }                                                                                              \
    ACCESS static OP(store##bits##_lane)                                                           \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        memcpy(&lane, &SLOT(1)->v128[OPERAND(3) * sizeof(lane)], sizeof(lane));                    \
        PUT(INPUT(i32, SLOT, 0), 2, lane, LANE_STORE);                                             \
        TAIL return NEXT(4);                                                                       \
    }
LANE_ACCESSES(8, u8x16)
LANE_ACCESSES(16, u16x8)
LANE_ACCESSES(32, u32x4)
LANE_ACCESSES(64, u64x2)

#define LOAD_ROW(id, ...) [OP_##id] = (id),
#define LANE_ROWS(bits)                                                                            \
    [OP_V128_LOAD##bits##_SPLAT] = load##bits##_splat,                                             \
    [OP_V128_LOAD##bits##_LANE] = load##bits##_lane,                                               \
    [OP_V128_STORE##bits##_LANE] = store##bits##_lane

op_handler *const vector_access_ops[OPCODE_COUNT] = {
    [OP_V128_STORE] = store, LANE_ROWS(8),  LANE_ROWS(16),
    LANE_ROWS(32),           LANE_ROWS(64), EACH_VECTOR_LOAD(LOAD_ROW)};
