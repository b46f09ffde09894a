/* The parameters of a Hadamard transform, for every backend.
 *
 * The call has one input and one output, which may overlap. It transforms each of `axes`, from the
 * highest down. Where the output is longer than the input on such an axis, the input is padded with
 * zeros. Where the output is shorter, the input is cut. */
#ifndef FK_OPS_HADAMARD_PARAMS_H
#define FK_OPS_HADAMARD_PARAMS_H

#include "core/array.h"
#include "core/bit_formats.h"

/* The base matrix H_m, or its transpose, for a length of m * 2^k. core/bit_formats.h defines how
 * its signs are packed. If H_m is a Kronecker product, this is its innermost factor. */
typedef struct fk_base_matrix {
    ptrdiff_t order;
    const uint8_t *packed_signs;
    const struct fk_base_matrix *outer; /* the next factor, or NULL */
} fk_base_matrix;

/* The order of the product of a factor and those outside it. It is 1 for no matrix. */
static inline ptrdiff_t fk_product_order(const fk_base_matrix *factor) {
    ptrdiff_t order = 1;
    for (; factor && factor->packed_signs; factor = factor->outer) order *= factor->order;
    return order;
}

/* Returns 1 or -1. */
static inline int fk_base_entry(const fk_base_matrix *factor, int row, int column) {
    const uint32_t order = (uint32_t)factor->order;
    const uint8_t byte = factor->packed_signs[fk_packed_index(order, row, column)];
    return fk_packed_entry_is_negative(order, byte, column) ? -1 : 1;
}

typedef struct {
    uint64_t axes;
    ptrdiff_t block;             /* the length of each transform, or 0 for the whole axis */
    const fk_base_matrix *bases; /* by axis; NULL, or NULL packed_signs, for a power of two */
    const void *signs;           /* NULL, or a contiguous, aligned vector of the working type */
    ptrdiff_t signs_length;      /* the length of the axis, or of a block */
    double factor;               /* multiplies a floating result */
    int64_t divisor;             /* floor-divides an integer result */
    fk_dtype work;               /* the working type: float32, float64, int32 or int64 */
    fk_order order;
    bool inverse;
    bool signs_are_on_gpu; /* otherwise they are on the host, as the bases always are */
    /* For int64 work: the sums may need more than 64 bits before their division. The divisor times
     * the largest sign is then below 2^31. Otherwise integer sums are modular. */
    bool has_wide_sums;
    /* For int64 work: the output may be unable to hold some result. A GPU is then synchronised, so
     * that the call can return FK_OVERFLOW. */
    bool checks_range;
} fk_hadamard_params;

/* The length of one transform along `axis`, given the output's shape. */
static inline ptrdiff_t fk_transform_length(const fk_hadamard_params *params,
                                            const ptrdiff_t *shape, int axis) {
    return params->block ? params->block : shape[axis];
}

#endif
