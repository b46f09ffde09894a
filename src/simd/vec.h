/* Vectors of the native width, for sources that are compiled once per ISA.
 *
 * generic.h has the operations that the compiler's vector extensions do well. Each ISA's header
 * adds the others, under the same names. A `v128` is one 128-bit lane of a vector. Shuffles inside
 * such a lane are cheaper than shuffles between lanes. */
#ifndef FK_SIMD_VEC_H
#define FK_SIMD_VEC_H

#if defined(__AVX512BW__)
#include "simd/avx512.h"
#elif defined(__AVX2__)
#include "simd/avx2.h"
#elif defined(__aarch64__)
#include "simd/neon.h"
#else
#error "this file is compiled once per ISA, with that ISA's flags"
#endif

/* Items of 4 or 8 bytes that lie `step` bytes apart. Plain loads beat the gather instructions. */
FK_INLINE vec vec_gather(const char *src, ptrdiff_t step, int size) {
    typedef int64_t longs __attribute__((vector_size(V128_BYTES)));
    if (step == 2 * size)
        return vec_evens_and_odds(vec_load(src), vec_load(src + VEC_BYTES - size), size);
    if (size == 4) return vec_gather_words(src, step);
    char *base = (char *)src;
    v128 v128s[VEC_V128S];
    FK_UNROLL
    for (int c = 0; c < VEC_V128S; c++) {
        const char *low = strided_address(&base, 2 * c, step);
        const char *high = strided_address(&base, 2 * c + 1, step);
        v128s[c] = (v128)(longs){*(const fk_unaligned_i64 *)low, *(const fk_unaligned_i64 *)high};
    }
    return vec_from_v128s(v128s);
}

/* The name of a function that exists once per ISA. */
#define PER_ISA(stem) FK_PASTE(stem, VEC_ISA)

#endif
