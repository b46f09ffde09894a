/* The serial inner loops of quantize and dequantize, in one table per ISA. Their values are
 * contiguous float32 of any alignment, and their codes fill whole bytes. */
#ifndef FK_OPS_QUANTIZE_KERNELS_H
#define FK_OPS_QUANTIZE_KERNELS_H

#include "core/block_formats.h"
#include "core/cpu.h"

/* While it works on item i, a kernel prefetches the address start + i * bytes_per_item. */
typedef struct {
    const char *start;
    ptrdiff_t bytes_per_item;
} fk_lookahead;

/* Item i is multiplied by at[i >> shift]. The shift is FK_ONE_FACTOR, or it is at least
 * FK_LEAST_SHIFT and every factor has all of its items. */
typedef struct {
    const float *at;
    int shift;
} fk_factors;

enum { FK_LEAST_SHIFT = 4, FK_ONE_FACTOR = 62 };

typedef void fk_encode_kernel(char *codes, const char *values, ptrdiff_t count, fk_factors factors,
                              fk_lookahead ahead);
typedef void fk_decode_kernel(char *values, const char *codes, ptrdiff_t count, fk_factors factors,
                              fk_lookahead ahead);

typedef struct {
    /* Finds the peak of each of `blocks` blocks of `length` items. */
    void (*find_peaks)(int32_t *peaks, const char *values, ptrdiff_t blocks, ptrdiff_t length,
                       fk_lookahead ahead);

    /* Applies fk_scale_for to each peak. Returns whether some scale is NaN. */
    bool (*choose_scales)(char *scales, float *multipliers, const int32_t *peaks, ptrdiff_t count,
                          fk_scaling scaling, fk_scale_type type);

    void (*decode_scales)(float *factors, const char *scales, ptrdiff_t count, float global_scale,
                          fk_scale_type type);

    /* These are indexed by the type of the codes. A product that is NaN, or beyond the range of an
     * integer code, gives any code. Sign codes take no factors. */
    fk_encode_kernel *encode[FK_CODE_TYPE_COUNT];
    fk_decode_kernel *decode[FK_CODE_TYPE_COUNT];
} fk_quantize_kernels;

extern fk_quantize_kernels fk_quantize_tables[FK_ISA_COUNT];

typedef void fk_quantize_installer(fk_quantize_kernels *table);
FK_DECLARE_PER_ISA(fk_quantize_installer, fk_quantize_kernels);

#endif
