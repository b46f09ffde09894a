/* Functions that describe where an array's items lie in memory. */
#ifndef FK_CORE_LAYOUT_H
#define FK_CORE_LAYOUT_H

#include "core/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    intptr_t start, end;
} fk_byte_range;

/* The addresses from the lowest byte of any item to the highest. The array is not empty. */
fk_byte_range fk_span_of(const fk_array *array);

/* False only if the arrays are sure to share no byte. */
bool fk_may_overlap(const fk_array *a, const fk_array *b);

/* False only if no two items of the array share a byte. */
bool fk_may_overlap_itself(const fk_array *array);

/* Whether items with the same indices start at the same address, wherever both arrays have one. */
bool fk_same_layout(const fk_array *a, const fk_array *b);

/* Computes the strides of a dense array, which has no gaps, with the shape and axis order of
 * `model`. */
void fk_dense_strides(ptrdiff_t *strides, const fk_array *model, ptrdiff_t itemsize);

/* Whether the items fill one range of memory, from `data` upwards. */
bool fk_is_dense(const fk_array *array);

/* Returns the axis with the largest stride among the given axes that are longer than 1, or -1 if
 * there is none. */
int fk_outermost_axis(const fk_array *array, uint64_t axes);

typedef enum {
    FK_DISJOINT,
    FK_IN_PLACE,   /* each output item replaces the input item with the same indices */
    FK_OVERLAPPING /* in any other way, so the input has to be copied to a temporary first */
} fk_aliasing;

fk_aliasing fk_aliasing_of(const fk_array *in, const fk_array *out);

/* Whether each item, or each part of a complex item, is aligned to its size. The dtype is not
 * FK_BYTES. */
bool fk_is_aligned(const fk_array *array);

#ifdef __cplusplus
}
#endif

#endif
