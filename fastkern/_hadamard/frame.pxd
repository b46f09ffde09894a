from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport FK_MAX_DIMS, fk_base_matrix, fk_call
from fastkern._driver.driver cimport Batch
from fastkern._interop.context cimport Visit


# A transform's call frame, with the arrays that it points to.
cdef struct Transform:
    fk_call call
    const char *name  # of the public function, for errors
    ptrdiff_t shape[FK_MAX_DIMS]  # of the result
    ptrdiff_t input_words[2 * FK_MAX_DIMS]
    ptrdiff_t out_words[2 * FK_MAX_DIMS]
    fk_base_matrix bases[FK_MAX_DIMS]

cdef object start_transform(Transform *t, const char *name, Visit visit, x, bint inverse)
cdef int add_axis(Transform *t, axis, n) except -1
cdef ptrdiff_t read_length(const Transform *t, str what, value) except -1
cdef object run_transform(Transform *t, Batch batch, Visit visit, x, norm, order, scale, signs,
                          matrix, dtype, out)
