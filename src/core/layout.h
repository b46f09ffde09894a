/* Functions that describe where an array's items lie in memory. */
#ifndef FK_CORE_LAYOUT_H
#define FK_CORE_LAYOUT_H

#include "fastkern.h"

static inline ptrdiff_t fk_array_size(const fk_array *array) {
    ptrdiff_t size = 1;
    for (int axis = 0; axis < array->ndim; axis++) size *= array->shape[axis];
    return size;
}

static inline ptrdiff_t fk_array_bytes(const fk_array *array) {
    return fk_array_size(array) * array->itemsize;
}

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

/* An array with no gaps, in memory of its own. */
typedef struct {
    fk_array array;
    ptrdiff_t strides[FK_MAX_DIMS];
} fk_temporary;

/* Allocates a temporary with the shape and axis order of `model`. False if there is no room.
 * Release it with fk_free(array.data). */
bool fk_temporary_like(fk_temporary *temporary, const fk_array *model, fk_dtype dtype,
                       ptrdiff_t itemsize);

#endif
