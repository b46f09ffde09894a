cimport cython
cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core.arrays cimport ArrayView, new_ndarray
from fastkern._core.call cimport FK_HOST, fk_allocator, fk_device_stream
from fastkern._interop.frameworks cimport Framework
from fastkern._interop.torch_tensors cimport Use


@cython.final
cdef class InteropContext:
    cdef Framework framework  # The results get its type.
    cdef fk_device_stream place
    cdef Framework scratch_framework  # It allocates on `place`'s stream; None if none does.
    cdef fk_allocator allocator  # It is valid if there is a scratch_framework.
    cdef dict scratch_blocks  # by address
    cdef object allocation_error
    cdef list views  # Every array that was imported or allocated.
    cdef list other_streams
    cdef list numpy_outs
    cdef list written_tensors  # each with PyTorch's module
    # The arrays that the caller has allocated for the results, in their order, or None.
    cdef list destinations
    cdef Py_ssize_t used_destinations
    cdef bint needs_sync, needs_keep_alive

    cdef object import_argument(self, a, Use use)
    cdef tuple import_input_and_out(self, a, Use use, out)
    cdef object import_out(self, source, out)
    cdef ArrayView import_foreign(self, Framework framework, a, Use use, fk_device_stream *place)
    cdef ArrayView import_tensor(self, Framework framework, tensor, Use use,
                                 fk_device_stream *place)
    cdef int join(self, Framework framework, fk_device_stream place) except -1
    cdef bint gives_numpy_results(self, dtype) except -1
    cdef object kept_dtype(self, dtype)
    cdef object allocate(self, dtype, int ndim, const ptrdiff_t *shape, const ptrdiff_t *strides)
    cdef ArrayView allocate_scratch(self, dtype, int ndim, const ptrdiff_t *shape)
    cdef ArrayView allocate_own(self, ArrayView layout)
    cdef object close(self, result)
    cdef int move_to_legacy_stream(self) except -1
    cdef object export_result(self, result)


cdef InteropContext open_foreign_context(a, other)
cpdef object tensor_as_array(value)


cdef inline InteropContext open_context(a, other):
    """Returns None unless one of the two arguments is another framework's array. `other` may be
    a tuple of arrays."""
    if cnp.PyArray_CheckExact(a) and (other is None or cnp.PyArray_CheckExact(other)):
        return None
    return open_foreign_context(a, other)


cdef inline bint is_on_gpu(InteropContext context) noexcept:
    return context is not None and context.place.gpu != FK_HOST


cdef inline object allocate(InteropContext context, dtype, int ndim, const ptrdiff_t *shape,
                            const ptrdiff_t *strides):
    """Returns a dense array for a result, where the call's arrays are. NULL strides mean C order.
    Without a context, `dtype` is NumPy's."""
    if context is None:
        return new_ndarray(<cnp.dtype>dtype, ndim, shape, strides)
    return context.allocate(dtype, ndim, shape, strides)
