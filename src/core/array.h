/* The description of an array that every backend receives. */
#ifndef FK_CORE_ARRAY_H
#define FK_CORE_ARRAY_H

#include <stddef.h>

#include "core/dtypes.h"

/* This is NumPy's limit, and it lets the bits of a uint64_t hold a set of axes. */
enum { FK_MAX_DIMS = 64 };

/* The most arrays in one call. */
enum { FK_MAX_INPUTS = 4, FK_MAX_OUTPUTS = 4, FK_MAX_OPERANDS = FK_MAX_INPUTS + FK_MAX_OUTPUTS };

/* A view of memory. The shape and strides are borrowed. Strides count bytes and may be zero or
 * negative, and `data` may have any alignment. */
typedef struct {
    char *data;
    const ptrdiff_t *shape;
    const ptrdiff_t *strides;
    ptrdiff_t itemsize;
    int ndim;
    fk_dtype dtype;
} fk_array;

static inline ptrdiff_t fk_array_size(const fk_array *array) {
    ptrdiff_t size = 1;
    for (int axis = 0; axis < array->ndim; axis++) size *= array->shape[axis];
    return size;
}

static inline ptrdiff_t fk_array_bytes(const fk_array *array) {
    return fk_array_size(array) * array->itemsize;
}

#endif
