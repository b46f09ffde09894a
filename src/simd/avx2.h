/* AVX2 with FMA and F16C. The comments here define the operations for every ISA. */
#ifndef FK_SIMD_AVX2_H
#define FK_SIMD_AVX2_H

#include <immintrin.h>

#define VEC_ISA avx2
#define VEC_BYTES 32
#define VEC_REGISTERS 16

#include "simd/generic.h"

/* ---- Memory ---- */

FK_INLINE __m256i first_words(ptrdiff_t bytes) {
    return (__m256i)((vec_i32){0, 4, 8, 12, 16, 20, 24, 28} < (int32_t)bytes);
}

/* Touch only the first `bytes` bytes, a multiple of four. The other lanes load as zero. */
FK_INLINE vec vec_load_part(const void *src, ptrdiff_t bytes) {
    return _mm256_maskload_epi32(src, first_words(bytes));
}

FK_INLINE void vec_store_part(void *dst, vec v, ptrdiff_t bytes) {
    _mm256_maskstore_epi32(dst, first_words(bytes), v);
}

/* Stores past the cache, to an aligned address. Other threads see it after vec_stream_fence(). */
FK_INLINE void vec_stream(void *dst, vec v) { _mm256_stream_si256(dst, v); }
FK_INLINE void vec_stream_fence(void) { _mm_sfence(); }

/* ---- Shuffles ---- */

FK_INLINE vec vec_from_v128s(const v128 v128s[VEC_V128S]) {
    return _mm256_set_m128i((__m128i)v128s[1], (__m128i)v128s[0]);
}

FK_INLINE v128 vec_v128(vec v, int which) {
    return (v128)(which ? _mm256_extracti128_si256(v, 1) : _mm256_castsi256_si128(v));
}

/* Takes a 128-bit lane from each of 2 to 4 vectors in turn, and returns vector `which` of that
 * sequence. */
FK_INLINE vec vec_interleave_v128s(const vec *v, int count, int which) {
    int low = 2 * which, high = low + 1;
    return vec_from_v128s(
        (v128[]){vec_v128(v[low % count], low / count), vec_v128(v[high % count], high / count)});
}

/* Byte i of a 128-bit lane becomes its byte picks[i], or zero if that is 128 or more. */
FK_INLINE vec vec_shuffle_bytes(vec v, vec masks) { return _mm256_shuffle_epi8(v, masks); }

FK_INLINE v128 v128_shuffle_bytes(v128 c, v128 masks) {
    return (v128)_mm_shuffle_epi8((__m128i)c, (__m128i)masks);
}

/* In each 128-bit lane, alternates the items of `size` bytes from the low or high halves of a and
 * b. */
FK_INLINE vec vec_zip(vec a, vec b, int size, bool high) {
    switch (size) {
    case 1: return high ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
    case 2: return high ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
    case 4: return high ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
    default: return high ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
    }
}

/* The even items of a, then the odd items of b, for items of 4 or 8 bytes. */
FK_INLINE vec vec_evens_and_odds(vec a, vec b, int size) {
    vec mixed = size == 4 ? (vec)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xd8)
                          : (vec)_mm256_blend_epi32(a, b, 0xcc);
    return _mm256_permute4x64_epi64(mixed, 0xd8);
}

/* Exchanges each group of `bytes` bytes, a power of two, with its neighbour. */
FK_INLINE vec vec_swap(vec v, int bytes) {
    switch (bytes) {
    case 1: return _mm256_slli_epi16(v, 8) | _mm256_srli_epi16(v, 8);
    case 2: return _mm256_slli_epi32(v, 16) | _mm256_srli_epi32(v, 16);
    case 4: return (vec)_mm256_permute_ps((__m256)v, 0xb1);
    case 8: return (vec)_mm256_permute_ps((__m256)v, 0x4e);
    default: return (vec)_mm256_permute2f128_ps((__m256)v, (__m256)v, 1);
    }
}

/* ---- Arithmetic ---- */

/* a * b + c, rounded once. */
FK_INLINE vec_f32 vec_fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) { return _mm256_fmadd_ps(a, b, c); }
FK_INLINE vec_f64 vec_fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) { return _mm256_fmadd_pd(a, b, c); }

/* Rounds to nearest, with ties to even. */
FK_INLINE vec vec_round_to_i32(vec_f32 v) { return _mm256_cvtps_epi32(v); }

/* In each lane of 4 bytes: the upper half, plus `factor` times the lower half. Each of the three
 * is below 2^15. */
FK_INLINE vec vec_add_halves(vec v, int factor) {
    return _mm256_madd_epi16(v, _mm256_set1_epi32(1 << 16 | factor));
}

/* ---- Comparisons, on lanes of `size` bytes ---- */

/* A truth value per lane. Masks combine with & and |. */
typedef vec vec_mask;

FK_INLINE bool mask_any(vec_mask mask) { return _mm256_movemask_epi8(mask) != 0; }
FK_INLINE bool mask_all(vec_mask mask, int size) {
    return (void)size, _mm256_movemask_epi8(mask) == -1;
}

/* The first true lane; there is one. */
FK_INLINE int mask_first(vec_mask mask, int size) {
    return (int)(_tzcnt_u32((unsigned)_mm256_movemask_epi8(mask)) / (unsigned)size);
}

/* Bit i is set if lane i is true. */
FK_INLINE uint64_t mask_bits(vec_mask mask, int size) {
    switch (size) {
    case 1: return (uint32_t)_mm256_movemask_epi8(mask);
    case 2:
        return (uint32_t)_mm_movemask_epi8(
            _mm_packs_epi16(_mm256_castsi256_si128(mask), _mm256_extracti128_si256(mask, 1)));
    case 4: return (uint32_t)_mm256_movemask_ps((__m256)mask);
    default: return (uint32_t)_mm256_movemask_pd((__m256d)mask);
    }
}

/* The number of true lanes. */
FK_INLINE int mask_count(vec_mask mask, int size) {
    return size == 2 ? __builtin_popcountll(mask_bits(mask, 1)) >> 1
                     : __builtin_popcountll(mask_bits(mask, size));
}

FK_INLINE vec vec_select(vec_mask mask, vec yes, vec no, int size) {
    /* Given the intrinsic, GCC compares the mask with zero once more. */
    vec chosen;
    __asm__("vpblendvb %3, %2, %1, %0" : "=x"(chosen) : "x"(no), "x"(yes), "x"(mask));
    return (void)size, chosen;
}

/* Signed. */
FK_INLINE vec_mask vec_greater(vec a, vec b, int size) {
    switch (size) {
    case 1: return _mm256_cmpgt_epi8(a, b);
    case 2: return _mm256_cmpgt_epi16(a, b);
    case 4: return _mm256_cmpgt_epi32(a, b);
    default: return _mm256_cmpgt_epi64(a, b);
    }
}

FK_INLINE vec_mask vec_equal(vec a, vec b, int size) {
    switch (size) {
    case 1: return _mm256_cmpeq_epi8(a, b);
    case 2: return _mm256_cmpeq_epi16(a, b);
    case 4: return _mm256_cmpeq_epi32(a, b);
    default: return _mm256_cmpeq_epi64(a, b);
    }
}

/* Signed. */
FK_INLINE vec vec_max(vec a, vec b, int size) {
    switch (size) {
    case 1: return _mm256_max_epi8(a, b);
    case 2: return _mm256_max_epi16(a, b);
    case 4: return _mm256_max_epi32(a, b);
    default: return vec_select(vec_greater(a, b, 8), a, b, 8);
    }
}

FK_INLINE vec vec_min_u8(vec a, vec b) { return _mm256_min_epu8(a, b); }
FK_INLINE vec vec_min_i16(vec a, vec b) { return _mm256_min_epi16(a, b); }
FK_INLINE vec vec_min_i32(vec a, vec b) { return _mm256_min_epi32(a, b); }
FK_INLINE vec vec_max_u16(vec a, vec b) { return _mm256_max_epu16(a, b); }

/* The most negative value stays as it is. */
FK_INLINE vec vec_abs(vec v, int size) {
    switch (size) {
    case 1: return _mm256_abs_epi8(v);
    case 2: return _mm256_abs_epi16(v);
    case 4: return _mm256_abs_epi32(v);
    default: return vec_select(vec_greater((vec){0}, v, 8), (vec)(-(vec_u64)v), v, 8);
    }
}

/* 1 in each byte that is not 0. */
FK_INLINE vec vec_nonzero(vec v) { return _mm256_min_epu8(v, _mm256_set1_epi8(1)); }

/* Magnitudes, negated where `sign` is negative. Where `sign` is 0 the magnitude is 0. */
FK_INLINE vec vec_with_sign(vec magnitude, vec sign, int size) {
    switch (size) {
    case 1: return _mm256_sign_epi8(magnitude, sign);
    case 2: return _mm256_sign_epi16(magnitude, sign);
    case 4: return _mm256_sign_epi32(magnitude, sign);
    default: return (vec)_mm256_blendv_pd((__m256d)magnitude, (__m256d)-magnitude, (__m256d)sign);
    }
}

/* a if it is greater than b. Otherwise b, even when either is NaN. */
FK_INLINE vec vec_float_max(vec a, vec b, int size) {
    return size == 4 ? (vec)_mm256_max_ps((__m256)a, (__m256)b)
                     : (vec)_mm256_max_pd((__m256d)a, (__m256d)b);
}

/* A macro, because the predicate must be a literal even without optimisation. */
#define FLOAT_COMPARE(a, b, size, predicate)                                                       \
    ((size) == 4 ? (vec)_mm256_cmp_ps((__m256)(a), (__m256)(b), predicate)                         \
                 : (vec)_mm256_cmp_pd((__m256d)(a), (__m256d)(b), predicate))

#include "simd/x86.h"

/* Items of 4 bytes that lie `step` bytes apart. Nothing beyond the outermost is read. */
FK_INLINE vec vec_gather_words(const char *src, ptrdiff_t step) { return blend_words(src, step); }

/* v, with all bits set (a NaN) in the true lanes. */
FK_INLINE vec vec_set_where(vec_mask mask, vec v, int size) { return (void)size, v | mask; }

/* ---- float16: each function moves one vector of float32 ---- */

FK_INLINE vec_f32 vec_load_float16(const void *src) {
    return _mm256_cvtph_ps(_mm_loadu_si128(src));
}

FK_INLINE void vec_store_float16(void *dst, vec_f32 v) {
    _mm_storeu_si128(dst, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

/* ---- Lanes of another width, in the same order ---- */

FK_INLINE vec_u32 vec_load_u16(const void *src) {
    return (vec_u32)_mm256_cvtepu16_epi32(_mm_loadu_si128(src));
}

FK_INLINE vec_f32 vec_pack_to_f32(vec_f64 a, vec_f64 b) {
    return _mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a));
}

/* Each lane fits the narrower integer. */
FK_INLINE vec_u16 vec_pack_to_u16(vec_u32 a, vec_u32 b) {
    return (vec_u16)_mm256_permute4x64_epi64(_mm256_packus_epi32((vec)a, (vec)b), 0xd8);
}

/* Bytes from 0 to 15 become nibbles, of which the first of each pair is the low one. */
FK_INLINE vec vec_pack_to_nibbles(vec a, vec b) {
    const vec weights = _mm256_set1_epi16(0x1001);
    return _mm256_permute4x64_epi64(
        _mm256_packus_epi16(_mm256_maddubs_epi16(a, weights), _mm256_maddubs_epi16(b, weights)),
        0xd8);
}

/* ---- Narrowing inside 128-bit lanes ---- */

/* Halves the signed items of 2 or 4 bytes, with saturation. Each 128-bit lane of the result has the
 * items of that lane of a, and then those of b. */
FK_INLINE vec vec_narrow(vec a, vec b, int size) {
    return size == 2 ? _mm256_packs_epi16(a, b) : _mm256_packs_epi32(a, b);
}

/* Restores the order of four vectors' items, which vec_narrow has made into bytes. */
FK_INLINE vec vec_order_narrowed(vec bytes) {
    return _mm256_permutevar8x32_epi32(bytes, (vec)(vec_i32){0, 4, 1, 5, 2, 6, 3, 7});
}

#endif
