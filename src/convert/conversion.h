/* The conversion of contiguous items between two dtypes, as a short chain of kernels. */
#ifndef FK_CONVERT_CONVERSION_H
#define FK_CONVERT_CONVERSION_H

#include "convert/kernels.h"

/* The steps, in their order. A step that is not needed is NULL or false. */
typedef struct {
    bool swaps_src;
    fk_cast_kernel *widen, *narrow;
    bool swaps_dst;

    const fk_convert_kernels *kernels;
    fk_dtype dst, src; /* for complex items, the dtypes of their parts */
    fk_cast_rule widening_rule, narrowing_rule;
    int parts;              /* in one item */
    int dst_size, src_size; /* of one item */
} fk_conversion;

/* Both dtypes are real, or both are complex. The plan swaps no bytes; the caller may set that. */
fk_conversion fk_plan_conversion(fk_isa isa, fk_dtype dst, fk_dtype src, bool saturates);

/* Source and destination are disjoint, and may have any alignment. Returns whether some value was
 * out of range, as fk_cast_item defines that. */
bool fk_convert(const fk_conversion *conversion, char *dst, const char *src, ptrdiff_t count);

/* Reverses the bytes of each of `count` contiguous items of 2, 4 or 8 bytes. */
void fk_swap_in_place(fk_isa isa, char *items, ptrdiff_t count, int size);

#endif
