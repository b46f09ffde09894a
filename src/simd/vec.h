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
    typedef int32_t words __attribute__((vector_size(CELL_BYTES)));
    typedef int64_t longs __attribute__((vector_size(CELL_BYTES)));
    if (step == 2 * size)
        return vec_evens_and_odds(vec_load(from), vec_load(from + VEC_BYTES - size), size);
    char *base = (char *)from;
    const char *items[VEC_BYTES / 4];
    cell cells[VEC_CELLS];
    FK_UNROLL
    for (int i = 0; i < VEC_BYTES / size; i++) items[i] = strided_address(&base, i, step);
    FK_UNROLL
    for (int c = 0; c < VEC_CELLS; c++) {
        const char **at = items + c * CELL_BYTES / size;
        if (size == 8)
            cells[c] =
                (cell)(longs){*(const fk_unaligned_i64 *)at[0], *(const fk_unaligned_i64 *)at[1]};
        else
            cells[c] =
                (cell)(words){*(const fk_unaligned_i32 *)at[0], *(const fk_unaligned_i32 *)at[1],
                              *(const fk_unaligned_i32 *)at[2], *(const fk_unaligned_i32 *)at[3]};
    }
    return vec_from_cells(cells);
}

/* The name of a function that exists once per ISA. */
#define PER_ISA(stem) FK_PASTE(stem, VEC_ISA)

#endif
