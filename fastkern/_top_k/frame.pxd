cimport cython
from cpython.object cimport PyObject

from fastkern._driver.driver cimport Op


cdef struct Arguments:
    PyObject *k
    PyObject *axis
    PyObject *mode


@cython.final
cdef class TopK(Op):
    pass
