/* What AVX2 and AVX-512 share. The including header defines FLOAT_COMPARE. */
#ifndef FK_SIMD_X86_H
#define FK_SIMD_X86_H

/* Keeps a value in a register, where the compiler would otherwise load it twice or fold it away. */
FK_INLINE vec vec_pin(vec v) {
    __asm__("" : "+v"(v));
    return v;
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
