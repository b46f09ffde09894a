cimport cython
from cpython.object cimport PyObject

from fastkern._driver.driver cimport Op


cdef struct Arguments:
    PyObject *signs
    PyObject *matrix
    PyObject *global_scale
    PyObject *format
    PyObject *block
    PyObject *rotate
    PyObject *scale_rule
    PyObject *swizzle


@cython.final
cdef class Quantize(Op):
    pass


# Its only argument is the dtype.
@cython.final
cdef class Dequantize(Op):
    pass
