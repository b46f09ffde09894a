cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from fastkern._core.call cimport fk_dtype, fk_op
from fastkern._driver.driver cimport Op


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


@cython.final
cdef class Reduction(Op):
    cdef readonly str extremum
    cdef readonly bint has_values, has_indices, skips_nan
    cdef readonly object result_type, numpy_function
    cdef fk_reduce_params params  # the parameters that do not depend on the arguments
    cdef int n_results
