cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._driver.driver cimport Op


cdef struct CopyArguments:
    PyObject *order
    PyObject *subok

cdef struct ContiguousArguments:
    PyObject *dtype
    PyObject *like

cdef struct CastArguments:
    PyObject *dtype
    PyObject *copy
    PyObject *device
    PyObject *order
    PyObject *saturate

cdef struct BytesArguments:
    PyObject *order
    PyObject *limit


@cython.final
cdef class Copy(Op):
    pass


cdef class CastingOp(Op):
    pass


@cython.final
cdef class AsType(CastingOp):
    pass


@cython.final
cdef class MakeContiguous(CastingOp):
    cdef cnp.NPY_ORDER order
    cdef object numpy_function


@cython.final
cdef class ToBytes(Op):
    pass
