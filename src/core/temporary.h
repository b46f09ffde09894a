/* Temporary arrays in host memory. */
#ifndef FK_CORE_TEMPORARY_H
#define FK_CORE_TEMPORARY_H

#include "core/array.h"

/* A dense array that owns its memory and its strides. */
typedef struct {
    fk_array array;
    ptrdiff_t strides[FK_MAX_DIMS];
} fk_temporary;

/* Allocates a temporary with the shape and axis order of `model`. Returns false if there is no
 * memory. Release it with fk_free(array.data). */
bool fk_temporary_like(fk_temporary *temporary, const fk_array *model, fk_dtype dtype,
                       ptrdiff_t itemsize);

#endif
