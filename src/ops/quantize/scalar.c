/* The quantisation kernels in plain C: the fallback, and the oracle for the vector kernels. They
 * are too slow to gain from prefetching. */
#include "ops/quantize/loops.h"

static void find_peaks(int32_t *peaks, const char *values, ptrdiff_t blocks, ptrdiff_t length,
                       fk_lookahead ahead) {
    (void)ahead, find_peaks_plainly(peaks, values, blocks, length);
}

FK_INLINE void encode(char *codes, const char *values, ptrdiff_t count, fk_factors factors,
                      fk_lookahead ahead, fk_code_type type) {
    (void)ahead, encode_plainly(codes, values, count, factors, type);
}

FK_INLINE void decode(char *values, const char *codes, ptrdiff_t count, fk_factors factors,
                      fk_lookahead ahead, fk_code_type type) {
    (void)ahead, decode_plainly(values, codes, count, factors, type);
}

#include "ops/quantize/table.h"

fk_quantize_kernels fk_quantize_tables[FK_ISA_COUNT];

void fk_quantize_kernels_scalar(fk_quantize_kernels *table) { *table = TABLE; }
