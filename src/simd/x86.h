/* What AVX2 and AVX-512 share. The including header defines FLOAT_COMPARE. */
#ifndef FK_SIMD_X86_H
#define FK_SIMD_X86_H

/* Keeps a value in a register, where the compiler would otherwise load it twice or fold it away. */
FK_INLINE vec vec_in_register(vec v) {
    __asm__("" : "+v"(v));
    return v;
}

/* Eight words that lie `step` bytes apart. A broadcast is only a load, and a blend runs on any
 * port, while insertions would queue for the shuffle ports. */
FK_INLINE __m256i blend_words(const char *src, ptrdiff_t step) {
    char *base = (char *)src;
    __m256i v[8];
    FK_UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = _mm256_set1_epi32(*(const fk_unaligned_i32 *)strided_address(&base, i, step));
    FK_UNROLL
    for (int i = 0; i < 4; i++) v[i] = _mm256_blend_epi32(v[2 * i], v[2 * i + 1], 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[1], 0xcc),
                              _mm256_blend_epi32(v[2], v[3], 0xcc), 0xf0);
}

/* Some of these processors add and multiply on separate ports. */
enum { VEC_HAS_SPARE_MULTIPLIERS = true };

/* The greater of two numbers. Where either is NaN, it is a NaN only if VEC_MAX_KEEPS_NAN. */
enum { VEC_MAX_KEEPS_NAN = false };
FK_INLINE vec vec_quick_max(vec a, vec b, int size) { return vec_float_max(a, b, size); }

FK_INLINE vec_mask vec_either_nan(vec a, vec b, int size) {
    return FLOAT_COMPARE(a, b, size, _CMP_UNORD_Q);
}

FK_INLINE vec_mask vec_is_number(vec v, int size) { return FLOAT_COMPARE(v, v, size, _CMP_ORD_Q); }

FK_INLINE vec_mask vec_float_equal(vec a, vec b, int size) {
    return FLOAT_COMPARE(a, b, size, _CMP_EQ_OQ);
}

FK_INLINE vec_mask vec_greater_or_nan(vec a, vec b, int size) {
    return FLOAT_COMPARE(a, b, size, _CMP_NLE_UQ);
}

#endif
