cimport cython
from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._driver.driver cimport Call, Op
from fastkern._hadamard.params cimport fk_hadamard_params
from fastkern._interop.context cimport InteropContext


# For a transform of several axes, `n` and `axis` are the tuples `s` and `axes`, or None.
cdef struct Arguments:
    PyObject *signs
    PyObject *matrix
    PyObject *scale
    PyObject *n
    PyObject *axis
    PyObject *norm
    PyObject *order
    PyObject *block
    PyObject *dtype


@cython.final
cdef class Transform(Op):
    cdef readonly bint inverse
    cdef bint has_several_axes


# Quantisation reads the arguments of its rotation with these.
cdef object to_native_array(str name, value, str what)
cdef int check_matrix_name(str name, matrix, bint has_several_axes) except -1
cdef object find_base(str name, Call *call, fk_hadamard_params *params, const ptrdiff_t *shape,
                      int axis, matrix)
cdef object read_signs(str name, fk_hadamard_params *params, InteropContext context, signs,
                       ptrdiff_t length, str block_name)
cdef object cast_copy(InteropContext context, c.fk_array source, c.fk_dtype code)
cdef c.fk_array describe_out(str name, Call *call, out, const ptrdiff_t *shape, dtype) except *
