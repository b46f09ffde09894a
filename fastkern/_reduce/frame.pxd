cimport cython
from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

from fastkern._core.call cimport FK_MAX_DIMS, fk_dtype, fk_op
from fastkern._driver.driver cimport Call, Op
from fastkern._interop.context cimport InteropContext


cdef extern from "fastkern.h" nogil:
    const fk_op FK_REDUCE

    ctypedef enum fk_reduce_kind:
        FK_MAX, FK_MIN, FK_ABSMAX

    ctypedef enum fk_nan_policy:
        FK_NAN_WINS

    ctypedef struct fk_reduce_params:
        uint64_t axes
        fk_nan_policy nan
        bint has_values, has_indices
        int n_extrema
        fk_reduce_kind extrema[2]
        bint marks_all_nan, is_swapped

    fk_nan_policy fk_nan_policy_for(fk_dtype dtype, bint skips_nan, bint is_nanarg)


cdef struct Arguments:
    PyObject *initial
    PyObject *where
    PyObject *axis
    PyObject *keepdims
    PyObject *skipna


# The shape of a reduction's results.
cdef struct Shape:
    uint64_t axes  # the reduced axes
    bint keeps_dims
    ptrdiff_t length  # the number of items that each result is reduced from
    ptrdiff_t *in_frame  # with length 1 on the reduced axes
    int ndim  # This and `returned` describe the array that the caller gets.
    ptrdiff_t returned[FK_MAX_DIMS]


@cython.final
cdef class Reduction(Op):
    cdef readonly str extremum
    cdef readonly bint has_values, has_indices, skips_nan
    cdef readonly object result_type, numpy_function
    cdef fk_reduce_params params  # the parameters that do not depend on the arguments
    cdef int n_results
    cdef bint raises_for_all_nan  # in place of a warning, for a caller that then runs NumPy


# Declaring these here keeps the compiler from inlining them, which would slow the smallest call.
cdef object reduce_into(Reduction op, Call *call, InteropContext context, dtype, out,
                        const Shape *shape)
cdef object reduce_into_pair(Reduction op, Call *call, InteropContext context, a, dtype, out,
                             const Shape *shape)
