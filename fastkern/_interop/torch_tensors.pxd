cimport cython
cimport numpy as cnp


# What a call does with an argument.
cdef enum Use:
    READ  # and no gradient could flow through the result
    DIFFERENTIABLE
    TRANSFORMED  # differentiable too, and fastkern.torch has its gradient
    SIGNS  # the same, and it may stay on the host
    WRITE


@cython.final
cdef class Tensors:
    cdef object torch, forward_ad, is_tracing, count_dispatch_modes, count_function_modes
    cdef object is_in_functorch, empty_strided, empty_on_current_gpu, current_gpu
    cdef bint has_own_dispatch
    cdef dict devices, dtypes

    cdef bint is_traced(self) except -1
    cdef int refuse_functorch(self, tensor) except -1
    cdef object prepare(self, tensor, Use use)
    cdef object unreadable(self, tensor, error)
    cdef int check_storage(self, tensor, cnp.ndarray view) except -1
    cdef object new_tensor(self, int gpu, tuple shape, tuple strides, dtype)
    cdef object allocate(self, int gpu, cnp.ndarray layout, void **data)
