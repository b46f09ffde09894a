/* Vectors of the native width, for sources that are compiled once per ISA.
 *
 * generic.h has what the compiler's vector extensions do well. The ISA's header adds, under the
 * same names for every ISA, what they do badly. A "cell" is 16 bytes of a vector: shuffles are
 * cheap inside one. */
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
FK_INLINE vec vec_gather(const char *from, ptrdiff_t step, int size) {
    typedef int64_t longs __attribute__((vector_size(CELL_BYTES)));
    if (step == 2 * size)
        return vec_evens_and_odds(vec_load(from), vec_load(from + VEC_BYTES - size), size);
    if (size == 4) return vec_gather_words(from, step);
    char *base = (char *)from;
    cell cells[VEC_CELLS];
    FK_UNROLL
    for (int c = 0; c < VEC_CELLS; c++) {
        const char *low = strided_address(&base, 2 * c, step);
        const char *high = strided_address(&base, 2 * c + 1, step);
        cells[c] = (cell)(longs){*(const fk_unaligned_i64 *)low, *(const fk_unaligned_i64 *)high};
    }
    return vec_from_cells(cells);
}

/* The name of a function that exists once per ISA. */
#define PER_ISA(stem) FK_PASTE(stem, VEC_ISA)

#endif
