cimport cython
from cpython.object cimport PyObject

from fastkern._driver.driver cimport Op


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
