/* The interpreter's vectors, and the CPU's operators on them. A cast keeps the bits. */
#ifndef VM_ARCH_VECTOR_H
#define VM_ARCH_VECTOR_H

#include "vm/arch/cpu.h"

#define SHAPE(name, lane)                                                                          \
    typedef lane name __attribute__((vector_size(16)));                                            \
    READER(name)
SHAPE(v128, long long) /* what the integer intrinsics take */
SHAPE(s8x16, int8_t)
SHAPE(u8x16, uint8_t)
SHAPE(s16x8, int16_t)
SHAPE(u16x8, uint16_t)
SHAPE(s32x4, int32_t)
SHAPE(u32x4, uint32_t)
SHAPE(s64x2, int64_t)
SHAPE(u64x2, uint64_t)
SHAPE(f32x4, float)
SHAPE(f64x2, double)

#include CPU_VECTOR_OPS

/* Lane `index` comes from `source`. A narrow write to the slot would stall the next wide read. */
INLINE v128 with_lane(v128 vector, unsigned lane_bytes, unsigned index, v128 source)
{
    const u8x16 bytes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return CHOOSE(bytes / (uint8_t)lane_bytes == (uint8_t)index, source, vector);
}

#endif
