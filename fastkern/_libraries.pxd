cimport numpy as cnp

from fastkern._dlpack cimport ExchangeApi


cdef enum Family:
    UNKNOWN, FASTKERN, TORCH, CUPY, JAX


cdef class Library:
    cdef Family family
    cdef const ExchangeApi *api  # or NULL
    cdef object module

    cdef object prepare(self, a, bint differentiable, bint to_write)
    cdef void *current_stream(self, int gpu) except? NULL
    cdef object allocate(self, int gpu, cnp.ndarray layout, void **data)
    cdef object adopt(self, exporter, model)


cdef Library library_of(a)
cdef bint is_dask_array(a) except -1
