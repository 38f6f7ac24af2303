/* For vm/arch/vector.h: the operators that take more than one SSE instruction. */
#ifndef VM_ARCH_X86_64_VECTOR_OPS_H
#define VM_ARCH_X86_64_VECTOR_OPS_H

#include <nmmintrin.h>

#define STORE_ALIGNED(to, value) _mm_store_si128((v128 *)(to), (v128)(value))

/* Every lane of the mask is all ones or all zeros. */
#define CHOOSE(mask, if_set, if_clear)                                                             \
    _mm_blendv_epi8((v128)(if_clear), (v128)(if_set), (v128)(mask))

/* pshufb gives zero for an index whose top bit is set. */
INLINE v128 swizzle(v128 bytes, v128 indices)
{
    return _mm_shuffle_epi8(bytes, _mm_adds_epu8(indices, _mm_set1_epi8(0x70)));
}

#define SHUFFLE_PAIR(first, second, lanes)                                                         \
    (swizzle(first, (v128)(lanes)) | _mm_shuffle_epi8(second, (v128)((lanes) - sizeof(v128))))

INLINE v128 high_half(v128 a)
{
    return _mm_unpackhi_epi64(a, a);
}

INLINE bool is_zero(v128 a)
{
    return _mm_testz_si128(a, a);
}

INLINE v128 count_ones(u8x16 a)
{
    const v128 of_nibble = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
    return _mm_add_epi8(_mm_shuffle_epi8(of_nibble, (v128)(a & 15)),
                        _mm_shuffle_epi8(of_nibble, (v128)(a >> 4)));
}

/* pmulhrsw wraps in the one case that overflows, and no other gives that result. */
INLINE s16x8 q15_product(v128 a, v128 b)
{
    s16x8 product = (s16x8)_mm_mulhrs_epi16(a, b);
    return product ^ (product == INT16_MIN);
}

/* pmaddubsw would take one input as unsigned. */
INLINE v128 dot_of_bytes(v128 a, v128 b)
{
    s16x8 even = ((s16x8)((u16x8)a << 8) >> 8) * ((s16x8)((u16x8)b << 8) >> 8);
    s16x8 odd = ((s16x8)a >> 8) * ((s16x8)b >> 8);
    return _mm_adds_epi16((v128)even, (v128)odd);
}

/*
 * minps and maxps give their second input for two zeros, so both orders are merged for the sign.
 * Adding makes a NaN quiet.
 */
#define EXTREME(suffix, which, merge, a, b)                                                        \
    CHOOSE(_mm_cmpunord_##suffix(a, b), (a) + (b),                                                 \
           _mm_##merge##_##suffix(_mm_##which##_##suffix(a, b), _mm_##which##_##suffix(b, a)))

#define ROUND_TO(direction) (_MM_FROUND_TO_##direction | _MM_FROUND_NO_EXC)

/* In these four, cvtt* gives INT32_MIN for what is out of range, and max* turns a NaN into 0. */
INLINE s32x4 f32_to_signed(f32x4 a)
{
    return ((s32x4)_mm_cvttps_epi32(a) ^ (a >= 0x1p31F)) & (s32x4)_mm_cmpord_ps(a, a);
}

INLINE s32x4 f32_to_unsigned(f32x4 a)
{
    a = _mm_max_ps(a, _mm_setzero_ps());
    s32x4 small = (s32x4)_mm_cvttps_epi32(a);
    s32x4 excess = (s32x4)_mm_cvttps_epi32(a - 0x1p31F);
    return small | (excess & (small >> 31)) | (a >= 0x1p32F);
}

INLINE v128 f64_to_signed(f64x2 a)
{
    return _mm_cvttpd_epi32(_mm_min_pd(_mm_and_pd(a, _mm_cmpord_pd(a, a)), _mm_set1_pd(INT32_MAX)));
}

/* Adding 2^52 leaves a whole number in the low bits of a double. */
INLINE f32x4 f64_to_unsigned(f64x2 a)
{
    a = _mm_min_pd(_mm_max_pd(a, _mm_setzero_pd()), _mm_set1_pd(UINT32_MAX));
    f32x4 words = (f32x4)(_mm_round_pd(a, ROUND_TO(ZERO)) + 0x1p52);
    return _mm_shuffle_ps(words, _mm_setzero_ps(), _MM_SHUFFLE(0, 0, 2, 0));
}

INLINE f64x2 unsigned_to_f64(v128 a)
{
    return (f64x2)(_mm_cvtepu32_epi64(a) | (v128)_mm_set1_pd(0x1p52)) - 0x1p52;
}

/* Each half converts exactly, so only the sum is rounded. */
INLINE f32x4 unsigned_to_f32(u32x4 a)
{
    return _mm_cvtepi32_ps((v128)(a >> 16)) * 0x1p16F + _mm_cvtepi32_ps((v128)(a & 0xffff));
}

#endif
