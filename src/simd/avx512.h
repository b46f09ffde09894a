/* AVX-512 F, BW, DQ and VL. avx2.h says what each operation does. */
#ifndef FK_SIMD_AVX512_H
#define FK_SIMD_AVX512_H

#include <immintrin.h>

#define VEC_ISA avx512
#define VEC_BYTES 64
#define VEC_REGISTERS 32

#include "simd/generic.h"

/* ---- Memory ---- */

FK_INLINE __mmask16 first_words(ptrdiff_t bytes) {
    return (__mmask16)_bzhi_u32(0xffff, (unsigned)bytes / 4);
}

FK_INLINE vec vec_load_part(const void *src, ptrdiff_t bytes) {
    return _mm512_maskz_loadu_epi32(first_words(bytes), src);
}

FK_INLINE void vec_store_part(void *dst, vec v, ptrdiff_t bytes) {
    _mm512_mask_storeu_epi32(dst, first_words(bytes), v);
}

FK_INLINE void vec_stream(void *dst, vec v) { _mm512_stream_si512(dst, v); }
FK_INLINE void vec_stream_fence(void) { _mm_sfence(); }

/* ---- Shuffles ---- */

FK_INLINE vec vec_from_v128s(const v128 v128s[VEC_V128S]) {
    vec v = _mm512_castsi128_si512((__m128i)v128s[0]);
    v = _mm512_inserti32x4(v, (__m128i)v128s[1], 1);
    v = _mm512_inserti32x4(v, (__m128i)v128s[2], 2);
    return _mm512_inserti32x4(v, (__m128i)v128s[3], 3);
}

FK_INLINE v128 vec_v128(vec v, int which) {
    switch (which) {
    case 0: return (v128)_mm512_castsi512_si128(v);
    case 1: return (v128)_mm512_extracti32x4_epi32(v, 1);
    case 2: return (v128)_mm512_extracti32x4_epi32(v, 2);
    default: return (v128)_mm512_extracti32x4_epi32(v, 3);
    }
}

FK_INLINE vec vec_interleave_v128s(const vec *v, int count, int which) {
    vec masks = {0};
    __mmask8 in_second_pair = 0;
    FK_UNROLL
    for (int lane = 0; lane < 8; lane++) {
        int place = which * VEC_V128S + lane / 2, source = place % count;
        masks[lane] = source % 2 * 8 + place / count * 2 + lane % 2;
        in_second_pair |= (source >= 2) << lane;
    }
    vec interleaved = _mm512_permutex2var_epi64(v[0], masks, v[1]);
    if (count == 2) return interleaved;
    if (count == 3) return _mm512_mask_permutexvar_epi64(interleaved, in_second_pair, masks, v[2]);
    return _mm512_mask_blend_epi64(in_second_pair, interleaved,
                                   _mm512_permutex2var_epi64(v[2], masks, v[3]));
}

FK_INLINE vec vec_shuffle_bytes(vec v, vec masks) { return _mm512_shuffle_epi8(v, masks); }

FK_INLINE v128 v128_shuffle_bytes(v128 c, v128 masks) {
    return (v128)_mm_shuffle_epi8((__m128i)c, (__m128i)masks);
}

FK_INLINE vec vec_zip(vec a, vec b, int size, bool high) {
    switch (size) {
    case 1: return high ? _mm512_unpackhi_epi8(a, b) : _mm512_unpacklo_epi8(a, b);
    case 2: return high ? _mm512_unpackhi_epi16(a, b) : _mm512_unpacklo_epi16(a, b);
    case 4: return high ? _mm512_unpackhi_epi32(a, b) : _mm512_unpacklo_epi32(a, b);
    default: return high ? _mm512_unpackhi_epi64(a, b) : _mm512_unpacklo_epi64(a, b);
    }
}

FK_INLINE vec vec_evens_and_odds(vec a, vec b, int size) {
    const vec_i32 words = {0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31};
    const vec longs = {0, 2, 4, 6, 9, 11, 13, 15};
    return size == 4 ? (vec)_mm512_permutex2var_epi32(a, (vec)words, b)
                     : (vec)_mm512_permutex2var_epi64(a, longs, b);
}

FK_INLINE vec vec_swap(vec v, int bytes) {
    switch (bytes) {
    case 1: return _mm512_slli_epi16(v, 8) | _mm512_srli_epi16(v, 8);
    case 2: return _mm512_rol_epi32(v, 16);
    case 4: return _mm512_shuffle_epi32(v, (_MM_PERM_ENUM)0xb1);
    case 8: return _mm512_shuffle_epi32(v, (_MM_PERM_ENUM)0x4e);
    case 16: return _mm512_shuffle_i32x4(v, v, 0xb1);
    default: return _mm512_shuffle_i32x4(v, v, 0x4e);
    }
}

/* ---- Arithmetic ---- */

FK_INLINE vec_f32 vec_fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) { return _mm512_fmadd_ps(a, b, c); }
FK_INLINE vec_f64 vec_fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) { return _mm512_fmadd_pd(a, b, c); }

FK_INLINE vec vec_round_to_i32(vec_f32 v) { return _mm512_cvtps_epi32(v); }

FK_INLINE vec vec_add_halves(vec v, int factor) {
    return _mm512_madd_epi16(v, _mm512_set1_epi32(1 << 16 | factor));
}

/* ---- Comparisons ---- */

typedef uint64_t vec_mask;

FK_INLINE bool mask_any(vec_mask mask) { return mask != 0; }
FK_INLINE bool mask_all(vec_mask mask, int size) {
    return mask == UINT64_MAX >> (64 - VEC_BYTES / size);
}
FK_INLINE int mask_first(vec_mask mask, int size) { return (void)size, __builtin_ctzll(mask); }
FK_INLINE uint64_t mask_bits(vec_mask mask, int size) { return (void)size, mask; }
FK_INLINE int mask_count(vec_mask mask, int size) { return (void)size, __builtin_popcountll(mask); }

FK_INLINE vec vec_select(vec_mask mask, vec yes, vec no, int size) {
    switch (size) {
    case 1: return _mm512_mask_blend_epi8(mask, no, yes);
    case 2: return _mm512_mask_blend_epi16((__mmask32)mask, no, yes);
    case 4: return _mm512_mask_blend_epi32((__mmask16)mask, no, yes);
    default: return _mm512_mask_blend_epi64((__mmask8)mask, no, yes);
    }
}

FK_INLINE vec_mask vec_greater(vec a, vec b, int size) {
    switch (size) {
    case 1: return _mm512_cmpgt_epi8_mask(a, b);
    case 2: return _mm512_cmpgt_epi16_mask(a, b);
    case 4: return _mm512_cmpgt_epi32_mask(a, b);
    default: return _mm512_cmpgt_epi64_mask(a, b);
    }
}

FK_INLINE vec_mask vec_equal(vec a, vec b, int size) {
    switch (size) {
    case 1: return _mm512_cmpeq_epi8_mask(a, b);
    case 2: return _mm512_cmpeq_epi16_mask(a, b);
    case 4: return _mm512_cmpeq_epi32_mask(a, b);
    default: return _mm512_cmpeq_epi64_mask(a, b);
    }
}

FK_INLINE vec vec_max(vec a, vec b, int size) {
    switch (size) {
    case 1: return _mm512_max_epi8(a, b);
    case 2: return _mm512_max_epi16(a, b);
    case 4: return _mm512_max_epi32(a, b);
    default: return _mm512_max_epi64(a, b);
    }
}

FK_INLINE vec vec_min_u8(vec a, vec b) { return _mm512_min_epu8(a, b); }
FK_INLINE vec vec_min_i16(vec a, vec b) { return _mm512_min_epi16(a, b); }
FK_INLINE vec vec_min_i32(vec a, vec b) { return _mm512_min_epi32(a, b); }
FK_INLINE vec vec_max_u16(vec a, vec b) { return _mm512_max_epu16(a, b); }

FK_INLINE vec vec_abs(vec v, int size) {
    switch (size) {
    case 1: return _mm512_abs_epi8(v);
    case 2: return _mm512_abs_epi16(v);
    case 4: return _mm512_abs_epi32(v);
    default: return _mm512_abs_epi64(v);
    }
}

FK_INLINE vec vec_nonzero(vec v) { return _mm512_min_epu8(v, _mm512_set1_epi8(1)); }

FK_INLINE vec vec_with_sign(vec magnitude, vec sign, int size) {
    const vec zero = {0};
    switch (size) {
    case 1: return _mm512_mask_sub_epi8(magnitude, _mm512_movepi8_mask(sign), zero, magnitude);
    case 2: return _mm512_mask_sub_epi16(magnitude, _mm512_movepi16_mask(sign), zero, magnitude);
    case 4: return _mm512_mask_sub_epi32(magnitude, _mm512_movepi32_mask(sign), zero, magnitude);
    default: return _mm512_mask_sub_epi64(magnitude, _mm512_movepi64_mask(sign), zero, magnitude);
    }
}

FK_INLINE vec vec_float_max(vec a, vec b, int size) {
    return size == 4 ? (vec)_mm512_max_ps((__m512)a, (__m512)b)
                     : (vec)_mm512_max_pd((__m512d)a, (__m512d)b);
}

#define FLOAT_COMPARE(a, b, size, predicate)                                                       \
    ((size) == 4 ? (vec_mask)_mm512_cmp_ps_mask((__m512)(a), (__m512)(b), predicate)               \
                 : (vec_mask)_mm512_cmp_pd_mask((__m512d)(a), (__m512d)(b), predicate))

#include "simd/x86.h"

/* Eight words that lie 3 or 4 apart fit in two vectors, of which the second ends with the last. */
FK_INLINE vec pick_near_words(const char *src, ptrdiff_t step) {
    const vec_i32 thirds = {0, 3, 6, 9, 22, 25, 28, 31, 0, 3, 6, 9, 22, 25, 28, 31};
    const vec_i32 fourths = {0, 4, 8, 12, 19, 23, 27, 31, 0, 4, 8, 12, 19, 23, 27, 31};
    const vec masks = (vec)(step == 12 ? thirds : fourths);
    vec halves[2];
    FK_UNROLL
    for (int i = 0; i < 2; i++, src += 8 * step)
        halves[i] = _mm512_permutex2var_epi32(vec_load(src), masks,
                                              vec_load(src + 7 * step + 4 - VEC_BYTES));
    return _mm512_mask_blend_epi32(0xff00, halves[0], halves[1]);
}

FK_INLINE vec vec_gather_words(const char *src, ptrdiff_t step) {
    if (step == 12 || step == 16) return pick_near_words(src, step);
    return _mm512_inserti64x4(_mm512_castsi256_si512(blend_words(src, step)),
                              blend_words(src + 8 * step, step), 1);
}

FK_INLINE vec vec_set_where(vec_mask mask, vec v, int size) {
    return vec_select(mask, ~(vec){0}, v, size);
}

/* ---- float16 ---- */

FK_INLINE vec_f32 vec_load_float16(const void *src) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(src));
}

FK_INLINE void vec_store_float16(void *dst, vec_f32 v) {
    _mm256_storeu_si256(dst, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

/* ---- Lanes of another width ---- */

FK_INLINE vec_u32 vec_load_u16(const void *src) {
    return (vec_u32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(src));
}

FK_INLINE vec_f32 vec_pack_to_f32(vec_f64 a, vec_f64 b) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1);
}

FK_INLINE vec_u16 vec_pack_to_u16(vec_u32 a, vec_u32 b) {
    return (vec_u16)_mm512_permutexvar_epi64((vec){0, 2, 4, 6, 1, 3, 5, 7},
                                             _mm512_packus_epi32((vec)a, (vec)b));
}

FK_INLINE vec vec_pack_to_nibbles(vec a, vec b) {
    const vec weights = _mm512_set1_epi16(0x1001);
    return _mm512_permutexvar_epi64(
        (vec){0, 2, 4, 6, 1, 3, 5, 7},
        _mm512_packus_epi16(_mm512_maddubs_epi16(a, weights), _mm512_maddubs_epi16(b, weights)));
}

/* ---- Narrowing inside 128-bit lanes ---- */

FK_INLINE vec vec_narrow(vec a, vec b, int size) {
    return size == 2 ? _mm512_packs_epi16(a, b) : _mm512_packs_epi32(a, b);
}

FK_INLINE vec vec_order_narrowed(vec bytes) {
    const vec_i32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((vec)order, bytes);
}

#endif
