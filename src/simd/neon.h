/* The 128-bit vectors of AArch64. avx2.h says what each operation does. */
#ifndef FK_SIMD_NEON_H
#define FK_SIMD_NEON_H

#include <arm_neon.h>

#define VEC_ISA neon
#define VEC_BYTES 16
#define VEC_REGISTERS 32

#include "simd/generic.h"

/* ---- Memory ---- */

FK_INLINE vec vec_load_part(const void *src, ptrdiff_t bytes) {
    const fk_unaligned_i32 *words = src;
    return (vec)(vec_i32){bytes > 0 ? words[0] : 0, bytes > 4 ? words[1] : 0,
                          bytes > 8 ? words[2] : 0, bytes > 12 ? words[3] : 0};
}

FK_INLINE void vec_store_part(void *dst, vec v, ptrdiff_t bytes) {
    FK_UNROLL
    for (int i = 0; i < 4; i++)
        if (4 * i < bytes) ((fk_unaligned_i32 *)dst)[i] = ((vec_i32)v)[i];
}

/* These cores notice by themselves that whole lines are being written, and then fetch none. */
FK_INLINE void vec_stream(void *dst, vec v) { vec_store(dst, v); }
FK_INLINE void vec_stream_fence(void) {}

FK_INLINE vec vec_gather_words(const char *src, ptrdiff_t step) {
    vec_i32 words = {0};
    FK_UNROLL
    for (int i = 0; i < 4; i++) words[i] = *(const fk_unaligned_i32 *)(src + i * step);
    return (vec)words;
}

/* ---- Shuffles ---- */

FK_INLINE vec vec_from_v128s(const v128 v128s[VEC_V128S]) { return (vec)v128s[0]; }
FK_INLINE v128 vec_v128(vec v, int which) { return (void)which, (v128)v; }

FK_INLINE vec vec_interleave_v128s(const vec *v, int count, int which) {
    return (void)count, v[which];
}

FK_INLINE v128 v128_shuffle_bytes(v128 c, v128 masks) {
    return (v128)vqtbl1q_u8((uint8x16_t)c, (uint8x16_t)masks);
}
FK_INLINE vec vec_shuffle_bytes(vec v, vec masks) {
    return (vec)v128_shuffle_bytes((v128)v, (v128)masks);
}

/* An intrinsic's version for signed lanes of `size` bytes. */
#define BY_SIZE(operation, a, b, size)                                                             \
    ((size) == 1   ? (vec)operation##_s8((int8x16_t)(a), (int8x16_t)(b))                           \
     : (size) == 2 ? (vec)operation##_s16((int16x8_t)(a), (int16x8_t)(b))                          \
     : (size) == 4 ? (vec)operation##_s32((int32x4_t)(a), (int32x4_t)(b))                          \
                   : (vec)operation##_s64((int64x2_t)(a), (int64x2_t)(b)))

FK_INLINE vec vec_zip(vec a, vec b, int size, bool high) {
    return high ? BY_SIZE(vzip2q, a, b, size) : BY_SIZE(vzip1q, a, b, size);
}

FK_INLINE vec vec_evens_and_odds(vec a, vec b, int size) {
    if (size == 8) return (vec){a[0], b[1]};
    return (vec)vuzp1q_u32((uint32x4_t)a, vrev64q_u32((uint32x4_t)b));
}

FK_INLINE vec vec_swap(vec v, int bytes) {
    switch (bytes) {
    case 1: return (vec)vrev16q_u8((uint8x16_t)v);
    case 2: return (vec)vrev32q_u16((uint16x8_t)v);
    case 4: return (vec)vrev64q_u32((uint32x4_t)v);
    default: return (vec)vextq_u8((uint8x16_t)v, (uint8x16_t)v, 8);
    }
}

/* ---- Arithmetic ---- */

FK_INLINE vec_f32 vec_fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) {
    return (vec_f32)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
FK_INLINE vec_f64 vec_fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return (vec_f64)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

FK_INLINE vec vec_round_to_i32(vec_f32 v) { return (vec)vcvtnq_s32_f32((float32x4_t)v); }

FK_INLINE vec vec_add_halves(vec v, int factor) {
    return (vec)(((vec_u32)v >> 16) + ((vec_u32)v & 0xffff) * (uint32_t)factor);
}

/* Every pipe both adds and multiplies, and a fused product overwrites its addend, which costs a
 * move. */
enum { VEC_HAS_SPARE_MULTIPLIERS = false };

/* Loads never become part of other instructions here, and a pin would keep them from being paired.
 */
FK_INLINE vec vec_in_register(vec v) { return v; }

/* ---- Comparisons ---- */

typedef vec vec_mask;

/* Four bits for each byte. */
FK_INLINE uint64_t mask_nibbles(vec_mask mask) {
    return vget_lane_u64((uint64x1_t)vshrn_n_u16((uint16x8_t)mask, 4), 0);
}
FK_INLINE bool mask_any(vec_mask mask) { return mask_nibbles(mask) != 0; }
FK_INLINE bool mask_all(vec_mask mask, int size) { return (void)size, !mask_any(~mask); }
FK_INLINE int mask_first(vec_mask mask, int size) {
    return (int)((unsigned)__builtin_ctzll(mask_nibbles(mask)) / (4u * (unsigned)size));
}

FK_INLINE uint64_t mask_bits(vec_mask mask, int size) {
    const uint8x16_t bytes =
        (uint8x16_t)mask & (uint8x16_t){1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    switch (size) {
    case 1: return vaddv_u8(vget_low_u8(bytes)) | (uint64_t)vaddv_u8(vget_high_u8(bytes)) << 8;
    case 2: return vaddvq_u16((uint16x8_t)mask & (uint16x8_t){1, 2, 4, 8, 16, 32, 64, 128});
    case 4: return vaddvq_u32((uint32x4_t)mask & (uint32x4_t){1, 2, 4, 8});
    default: return vaddvq_u64((uint64x2_t)mask & (uint64x2_t){1, 2});
    }
}

FK_INLINE int mask_count(vec_mask mask, int size) {
    return (int)((unsigned)-vaddvq_s8((int8x16_t)mask) / (unsigned)size);
}

FK_INLINE vec vec_select(vec_mask mask, vec yes, vec no, int size) {
    return (void)size, (vec)vbslq_u8((uint8x16_t)mask, (uint8x16_t)yes, (uint8x16_t)no);
}

FK_INLINE vec vec_set_where(vec_mask mask, vec v, int size) { return (void)size, v | mask; }
FK_INLINE vec_mask vec_greater(vec a, vec b, int size) { return BY_SIZE(vcgtq, a, b, size); }
FK_INLINE vec_mask vec_equal(vec a, vec b, int size) { return BY_SIZE(vceqq, a, b, size); }

FK_INLINE vec vec_max(vec a, vec b, int size) {
    switch (size) {
    case 1: return (vec)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
    case 2: return (vec)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
    case 4: return (vec)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
    default: return vec_select(vec_greater(a, b, 8), a, b, 8);
    }
}

FK_INLINE vec vec_min_u8(vec a, vec b) { return (vec)vminq_u8((uint8x16_t)a, (uint8x16_t)b); }
FK_INLINE vec vec_min_i16(vec a, vec b) { return (vec)vminq_s16((int16x8_t)a, (int16x8_t)b); }
FK_INLINE vec vec_min_i32(vec a, vec b) { return (vec)vminq_s32((int32x4_t)a, (int32x4_t)b); }
FK_INLINE vec vec_max_u16(vec a, vec b) { return (vec)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b); }

FK_INLINE vec vec_abs(vec v, int size) {
    switch (size) {
    case 1: return (vec)vabsq_s8((int8x16_t)v);
    case 2: return (vec)vabsq_s16((int16x8_t)v);
    case 4: return (vec)vabsq_s32((int32x4_t)v);
    default: return (vec)vabsq_s64((int64x2_t)v);
    }
}

FK_INLINE vec vec_nonzero(vec v) { return (vec)vminq_u8((uint8x16_t)v, vdupq_n_u8(1)); }

FK_INLINE vec vec_with_sign(vec magnitude, vec sign, int size) {
    const vec_mask is_negative = vec_greater((vec){0}, sign, size);
    return BY_SIZE(vsubq, magnitude ^ is_negative, is_negative, size);
}

#define BY_WIDTH(operation, a, b, size)                                                            \
    ((size) == 4 ? (vec)operation##_f32((float32x4_t)(a), (float32x4_t)(b))                        \
                 : (vec)operation##_f64((float64x2_t)(a), (float64x2_t)(b)))

FK_INLINE vec vec_float_max(vec a, vec b, int size) {
    return vec_select(BY_WIDTH(vcgtq, a, b, size), a, b, size);
}

enum { VEC_MAX_KEEPS_NAN = true };
FK_INLINE vec vec_quick_max(vec a, vec b, int size) { return BY_WIDTH(vmaxq, a, b, size); }

FK_INLINE vec_mask vec_float_equal(vec a, vec b, int size) { return BY_WIDTH(vceqq, a, b, size); }
FK_INLINE vec_mask vec_is_number(vec v, int size) { return vec_float_equal(v, v, size); }
FK_INLINE vec_mask vec_either_nan(vec a, vec b, int size) {
    return ~vec_is_number(vec_quick_max(a, b, size), size);
}
FK_INLINE vec_mask vec_greater_or_nan(vec a, vec b, int size) {
    return ~BY_WIDTH(vcleq, a, b, size);
}

/* ---- float16 ---- */

FK_INLINE vec_f32 vec_load_float16(const void *src) {
    return (vec_f32)vcvt_f32_f16((float16x4_t)vld1_u8(src));
}
FK_INLINE void vec_store_float16(void *dst, vec_f32 v) {
    vst1_u8(dst, (uint8x8_t)vcvt_f16_f32((float32x4_t)v));
}
/* ---- Lanes of another width ---- */

FK_INLINE vec_u32 vec_load_u16(const void *src) {
    return (vec_u32)vmovl_u16(vreinterpret_u16_u8(vld1_u8(src)));
}

FK_INLINE vec_f32 vec_pack_to_f32(vec_f64 a, vec_f64 b) {
    return (vec_f32)vcvt_high_f32_f64(vcvt_f32_f64((float64x2_t)a), (float64x2_t)b);
}

FK_INLINE vec_u16 vec_pack_to_u16(vec_u32 a, vec_u32 b) {
    return (vec_u16)vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b);
}

FK_INLINE vec vec_pack_to_nibbles(vec a, vec b) {
    return (vec)vsliq_n_u8(vuzp1q_u8((uint8x16_t)a, (uint8x16_t)b),
                           vuzp2q_u8((uint8x16_t)a, (uint8x16_t)b), 4);
}

/* ---- Narrowing inside 128-bit lanes ---- */

FK_INLINE vec vec_narrow(vec a, vec b, int size) {
    return size == 2 ? (vec)vqmovn_high_s16(vqmovn_s16((int16x8_t)a), (int16x8_t)b)
                     : (vec)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
}

FK_INLINE vec vec_order_narrowed(vec bytes) { return bytes; }

#endif
