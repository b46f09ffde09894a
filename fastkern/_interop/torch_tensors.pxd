cimport cython

from fastkern._core.arrays cimport ArrayView


# What a call does with an argument.
cdef enum Use:
    READ  # It is read, and no gradient could flow through the result.
    DIFFERENTIABLE  # It is read, and a gradient would be lost.
    SIGNS  # The same, and it may stay on the host while the input is on a GPU.
    WRITE


@cython.final
cdef class TorchTensors:
    cdef object torch, forward_ad, is_tracing, count_dispatch_modes, count_function_modes
    cdef object is_in_functorch, empty_strided, empty_on_current_gpu, current_gpu
    cdef object out_of_memory_type
    cdef bint has_own_dispatch
    cdef dict devices, dtypes

    cdef bint is_traced(self) except -1
    cdef int refuse_functorch(self, tensor) except -1
    cdef object prepare(self, tensor, Use use)
    cdef object unreadable(self, tensor, error)
    cdef int check_storage(self, tensor, ArrayView view) except -1
    cdef object new_tensor(self, int gpu, tuple shape, tuple strides, dtype)
    cdef object allocate(self, int gpu, ArrayView view)
    cdef object memory_error(self, str reason)
