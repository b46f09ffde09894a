cimport cython

from fastkern._core.arrays cimport ArrayView
from fastkern._interop.dlpack cimport DLPackExchangeAPI
from fastkern._interop.torch_tensors cimport TorchTensors, Use


cdef enum FrameworkKind:
    UNKNOWN, FASTKERN, TORCH, CUPY, JAX, XLA


@cython.final
cdef class XlaBuffer:
    cdef void *stream
    cdef object buffer


cdef class Framework:
    cdef FrameworkKind kind
    cdef const DLPackExchangeAPI *api  # or NULL
    cdef object module
    cdef TorchTensors tensors  # None except for PyTorch

    cdef object prepare(self, a, Use use)
    cdef void *current_stream(self, int gpu) except? NULL
    cdef object allocate(self, int gpu, ArrayView view)
    cdef object from_dlpack(self, exporter, model)


cdef Framework framework_of(a)
cdef bint is_dask_array(a) except -1
cdef object unless_mlx(a)
cdef const char *why_not_plain(a) except NULL
