#include "core/temporary.h"

#include "core/intmath.h"
#include "core/layout.h"
#include "core/system.h"

bool fk_temporary_like(fk_temporary *temporary, const fk_array *model, fk_dtype dtype,
                       ptrdiff_t itemsize) {
    ptrdiff_t bytes;
    if (__builtin_mul_overflow(fk_array_size(model), itemsize, &bytes)) return false;
    fk_dense_strides(temporary->strides, model, itemsize);
    temporary->array = (fk_array){fk_allocate(fk_max(bytes, 1)),
                                  model->shape,
                                  temporary->strides,
                                  itemsize,
                                  model->ndim,
                                  dtype};
    return temporary->array.data != NULL;
}
