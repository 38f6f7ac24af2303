/* The handlers that load and store vectors. They fault as those of ops_memory.c do. */
#include "vm/arch/x86_64/vector_ops.h"

/* Each is one instruction, so a store that crosses the end of memory writes nothing. */
#define FETCH(instruction, class, value, offset_operand)                                           \
    __asm__ volatile(instruction                                                                   \
                     : class(value)                                                                \
                     : "m"(BYTE_AT(INPUT(i32, SLOT, 1), offset_operand)), "D"(ip)                  \
                     : "memory")
#define PUT(instruction, class, value)                                                             \
    __asm__ volatile(instruction                                                                   \
                     : "=m"(BYTE_AT(INPUT(i32, SLOT, 0), 2))                                       \
                     : class(value), "D"(ip)                                                       \
                     : "memory")

#define LOAD(name, instruction)                                                                    \
    ACCESS static OP(name)                                                                         \
    {                                                                                              \
        v128 loaded;                                                                               \
        FETCH(instruction " %1, %0", "=x", loaded, 2);                                             \
        SET_VECTOR(loaded);                                                                        \
        TAIL return NEXT(3);                                                                       \
    }
LOAD(load, "movdqu")
LOAD(load8x8_s, "pmovsxbw")
LOAD(load8x8_u, "pmovzxbw")
LOAD(load16x4_s, "pmovsxwd")
LOAD(load16x4_u, "pmovzxwd")
LOAD(load32x2_s, "pmovsxdq")
LOAD(load32x2_u, "pmovzxdq")
LOAD(load32_zero, "movd")
LOAD(load64_zero, "movq")

ACCESS static OP(store)
{
    PUT("movdqu %1, %0", "x", INPUT(v128, SLOT, 1));
    TAIL return NEXT(3);
}

/* The three accesses that are as wide as one lane. */
#define LANE_ACCESSES(bits, shape)                                                                 \
    ACCESS static OP(load##bits##_splat)                                                           \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        FETCH("mov %1, %0", "=r", lane, 2);                                                        \
        SET_VECTOR((shape){0} + lane);                                                             \
        TAIL return NEXT(3);                                                                       \
    }                                                                                              \
    ACCESS static OP(load##bits##_lane)                                                            \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        FETCH("mov %1, %0", "=r", lane, 3);                                                        \
        v128 splat = (v128)((shape){0} + lane);                                                    \
        SET_VECTOR(with_lane(INPUT(v128, SLOT, 2), sizeof(lane), OPERAND(4), splat));              \
        TAIL return NEXT(5);                                                                       \
    }                                                                                              \
    ACCESS static OP(store##bits##_lane)                                                           \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        memcpy(&lane, &SLOT(1)->v128[OPERAND(3) * sizeof(lane)], sizeof(lane));                    \
        PUT("mov %1, %0", "r", lane);                                                              \
        TAIL return NEXT(4);                                                                       \
    }
LANE_ACCESSES(8, u8x16)
LANE_ACCESSES(16, u16x8)
LANE_ACCESSES(32, u32x4)
LANE_ACCESSES(64, u64x2)

op_handler *const vector_access_ops[OPCODE_COUNT] = {
    [OP_V128_LOAD] = load,
    [OP_V128_LOAD8X8_S] = load8x8_s,
    [OP_V128_LOAD8X8_U] = load8x8_u,
    [OP_V128_LOAD16X4_S] = load16x4_s,
    [OP_V128_LOAD16X4_U] = load16x4_u,
    [OP_V128_LOAD32X2_S] = load32x2_s,
    [OP_V128_LOAD32X2_U] = load32x2_u,
    [OP_V128_LOAD32_ZERO] = load32_zero,
    [OP_V128_LOAD64_ZERO] = load64_zero,
    [OP_V128_LOAD8_SPLAT] = load8_splat,
    [OP_V128_LOAD16_SPLAT] = load16_splat,
    [OP_V128_LOAD32_SPLAT] = load32_splat,
    [OP_V128_LOAD64_SPLAT] = load64_splat,
    [OP_V128_LOAD8_LANE] = load8_lane,
    [OP_V128_LOAD16_LANE] = load16_lane,
    [OP_V128_LOAD32_LANE] = load32_lane,
    [OP_V128_LOAD64_LANE] = load64_lane,
    [OP_V128_STORE] = store,
    [OP_V128_STORE8_LANE] = store8_lane,
    [OP_V128_STORE16_LANE] = store16_lane,
    [OP_V128_STORE32_LANE] = store32_lane,
    [OP_V128_STORE64_LANE] = store64_lane,
};
