cimport cython
cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport FK_HOST, fk_device_stream
from fastkern._interop.frameworks cimport Library
from fastkern._core.ndarray cimport new_array
from fastkern._interop.torch_tensors cimport Use


@cython.final
cdef class Visit:
    cdef fk_device_stream place
    cdef Library library  # whose type the results get
    cdef list loans  # (view, the caller's object, whether it is on the GPU, what was borrowed)
    cdef list other_streams
    cdef object written_tensor
    cdef bint must_wait, must_hold

    cdef object borrow(self, a, Use use)
    cdef tuple borrow_both(self, a, Use use, out)
    cdef cnp.ndarray borrow_foreign(self, Library library, a, Use use, fk_device_stream *place)
    cdef cnp.ndarray borrow_tensor(self, Library library, tensor, Use use, fk_device_stream *place)
    cdef int join(self, fk_device_stream place) except -1
    cdef bint holds_on_gpu(self, view) noexcept
    cdef object read_dtype(self, dtype)
    cdef cnp.ndarray allocate(self, cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
                              const ptrdiff_t *strides)
    cdef cnp.ndarray allocate_like(self, cnp.ndarray model, cnp.NPY_ORDER layout, cnp.dtype dtype,
                                   const ptrdiff_t *shape)
    cdef cnp.ndarray allocate_scratch(self, cnp.dtype dtype, int ndim, const ptrdiff_t *shape)
    cdef object finish(self, result)
    cdef object hand_over(self, result)


cdef Visit start_foreign_visit(a, other)
cpdef object tensor_as_array(value)
cdef object widened_stand_in(array)


cdef inline Visit start_visit(a, other):
    """None unless one of the two arguments is another library's array."""
    if cnp.PyArray_CheckExact(a) and (other is None or cnp.PyArray_CheckExact(other)):
        return None
    return start_foreign_visit(a, other)


cdef inline bint is_on_gpu(Visit visit) noexcept:
    return visit is not None and visit.place.gpu != FK_HOST


cdef inline bint allocates(Visit visit) noexcept:
    """Whether results come from Visit.allocate, and not from NumPy."""
    return visit is not None and (visit.place.gpu != FK_HOST or visit.library.tensors is not None)


cdef inline fk_device_stream place_of(Visit visit) noexcept:
    return fk_device_stream(FK_HOST, NULL) if visit is None else visit.place


cdef inline cnp.ndarray allocate(Visit visit, cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
                                 const ptrdiff_t *strides):
    """A result, where the call's arrays are. In C order if `strides` is NULL."""
    if allocates(visit):
        return visit.allocate(dtype, ndim, shape, strides)
    return new_array(dtype, ndim, shape, strides)
