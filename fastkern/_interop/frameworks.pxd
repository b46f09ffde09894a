cimport numpy as cnp

from fastkern._interop.dlpack cimport ExchangeApi
from fastkern._interop.torch_tensors cimport Tensors, Use


cdef enum Family:
    UNKNOWN, FASTKERN, TORCH, CUPY, JAX


cdef class Library:
    cdef Family family
    cdef const ExchangeApi *api  # or NULL
    cdef object module
    cdef Tensors tensors  # for PyTorch; else None

    cdef object prepare(self, a, Use use)
    cdef void *current_stream(self, int gpu) except? NULL
    cdef object allocate(self, int gpu, cnp.ndarray layout, void **data)
    cdef object kept_dtype(self, dtype)
    cdef object adopt(self, exporter, model)


cdef Library library_of(a)
cdef bint is_dask_array(a) except -1
cdef const char *why_not_plain(a) except NULL
