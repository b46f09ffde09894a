"""Views of memory that NumPy does not own, and NumPy's rules for the layout of a result."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from fastkern._core.call cimport FK_MAX_DIMS, fk_array_size
from fastkern._core.dtypes cimport code_of, itemsize_of, numpy_dtype, optional_numpy_dtype
from fastkern._core.runtime cimport may_overlap

import numpy as np

cnp.import_array()

cdef object MEMMAP = np.memmap


@cython.final
cdef class ArrayView:
    """Another library's array, or memory on a GPU. Its layout never changes, and NumPy cannot read
    it, except through as_ndarray."""

    def __dealloc__(self):
        if self.array.shape != &self.inline_words[0]:
            PyMem_Free(<void *>self.array.shape)

    @property
    def ndim(self):
        return self.array.ndim

    @property
    def shape(self):
        return tuple([self.array.shape[axis] for axis in range(self.array.ndim)])

    @property
    def strides(self):
        return tuple([self.array.strides[axis] for axis in range(self.array.ndim)])


cdef int check_shape(int ndim, const ptrdiff_t *shape, ptrdiff_t itemsize) except -1:
    """Applies NumPy's limits."""
    cdef double nbytes = max(itemsize, 1)
    cdef int axis
    for axis in range(ndim):
        if shape[axis] < 0:
            raise ValueError("negative dimensions are not allowed")
        nbytes *= max(shape[axis], 1)
    if nbytes >= 2.0 ** 63:
        raise ValueError("array is too big; its size in bytes does not fit in 63 bits")
    return 0


cdef ArrayView new_view(void *data, dtype, int ndim, const ptrdiff_t *shape,
                        const ptrdiff_t *strides):
    """A writable view of host memory, with no owner yet. NULL strides mean C order."""
    cdef ArrayView view = ArrayView.__new__(ArrayView)
    cdef ptrdiff_t itemsize = itemsize_of(dtype)
    cdef ptrdiff_t *words = view.inline_words
    cdef int axis
    check_shape(ndim, shape, itemsize)
    if ndim > INLINE_DIMS:
        words = <ptrdiff_t *>PyMem_Malloc(2 * ndim * sizeof(ptrdiff_t))
        if words == NULL:
            raise MemoryError()
    for axis in range(ndim):
        words[axis], words[ndim + axis] = shape[axis], strides[axis] if strides else 0
    if strides == NULL:
        dense_strides(words + ndim, ndim, shape, itemsize, False)
    # An empty array may have no address. The kernels still add offsets to one.
    if data == NULL:
        data = words
    view.array = fk_array(<char *>data, words, words + ndim, itemsize, ndim, code_of(dtype))
    view.dtype, view.is_writable = dtype, True
    return view


cdef ArrayView view_over(array, dtype):
    """A new view of an array's memory, which keeps the array alive. `dtype` has its item size."""
    cdef fk_array described = describe(array)
    cdef ArrayView view = new_view(
        described.data, dtype, described.ndim, described.shape, described.strides)
    view.owner, view.is_writable, view.is_on_gpu = array, is_writable(array), is_gpu_array(array)
    return view


cdef cnp.ndarray ndarray_over(ArrayView view, cnp.dtype dtype):
    if view.is_on_gpu:
        raise TypeError("an array on a GPU is never read on the host silently")
    Py_INCREF(<PyObject *>dtype)
    cdef cnp.ndarray array = <cnp.ndarray>PyArray_NewFromDescr(
        &PyArray_Type, dtype, view.array.ndim, view.array.shape, view.array.strides,
        view.array.data, cnp.NPY_ARRAY_WRITEABLE if view.is_writable else 0, NULL)
    cnp.set_array_base(array, view)
    return array


cdef object as_ndarray(value):
    """Turns a view of host memory into a NumPy array whose base it is. Any other value is returned
    as it is."""
    if type(value) is not ArrayView:
        return value
    return ndarray_over(value, numpy_dtype((<ArrayView>value).dtype))


cdef cnp.ndarray as_raw_items(ArrayView view):
    """The same, with items that NumPy can only copy. This needs no ml_dtypes."""
    return ndarray_over(view, np.dtype(f"V{view.array.itemsize}"))


cdef object empty_on_host(shape, dtype):
    """Returns a NumPy array in C order, or an ArrayView if NumPy has no such dtype."""
    found = optional_numpy_dtype(dtype)
    if found is None:
        return view_over(np.empty(shape, f"V{dtype.itemsize}"), dtype)
    return np.empty(shape, found)


cdef bint is_memmap(a) noexcept:
    return type(a) is MEMMAP


cdef bint arrays_may_overlap(a, b) noexcept:
    cdef fk_array first = describe(a), second = describe(b)
    return may_overlap(&first, &second)


cdef bint strides_are_bounded(const fk_array *array) noexcept:
    """False if another library's strides are so large that an offset could overflow."""
    cdef double reach = 0
    cdef int axis
    for axis in range(array.ndim if fk_array_size(array) else 0):
        reach += abs(<double>array.strides[axis]) * (array.shape[axis] - 1)
    return reach < 2.0 ** 60


cdef bint has_order(const fk_array *array, bint fortran) noexcept:
    """Whether the array is contiguous in C or Fortran order, by NumPy's definition."""
    cdef ptrdiff_t stride = array.itemsize
    cdef int step, axis
    for step in range(array.ndim):
        axis = step if fortran else array.ndim - 1 - step
        if array.shape[axis] != 1 and array.strides[axis] != stride:
            return fk_array_size(array) == 0
        stride *= array.shape[axis]
    return True


cdef void dense_strides(ptrdiff_t *strides, int ndim, const ptrdiff_t *shape, ptrdiff_t itemsize,
                        bint fortran) noexcept:
    cdef size_t stride = itemsize  # It may wrap for a shape that is then refused.
    cdef int step, axis
    for step in range(ndim):
        axis = step if fortran else ndim - 1 - step
        strides[axis] = stride
        stride *= max(shape[axis], 1)


cdef const ptrdiff_t *strides_like(ptrdiff_t *strides, const fk_array *model, cnp.NPY_ORDER order,
                                   const ptrdiff_t *shape, ptrdiff_t itemsize) noexcept:
    """Fills in and returns the strides that numpy.empty_like gives, or returns NULL for C order."""
    cdef int axis, other
    cdef size_t stride
    if order == cnp.NPY_CORDER or (order != cnp.NPY_FORTRANORDER and has_order(model, False)):
        return NULL
    if order == cnp.NPY_FORTRANORDER or has_order(model, True):
        dense_strides(strides, model.ndim, shape, itemsize, True)
        return strides
    if order == cnp.NPY_ANYORDER:
        return NULL
    for axis in range(model.ndim):
        stride = itemsize
        for other in range(model.ndim):
            if abs(model.strides[other]) - (other > axis) < abs(model.strides[axis]):
                stride *= max(shape[other], 1)
        strides[axis] = stride
    return strides


cdef void strides_of_reduction(ptrdiff_t *strides, const fk_array *model,
                               const ptrdiff_t *shape) noexcept:
    """The strides that a ufunc's reduction gives its result, whose `shape` keeps the reduced axes.
    The axes are sorted by the input's strides, but one of length 1 or stride 0 keeps its place."""
    cdef int inner_first[FK_MAX_DIMS]
    cdef ptrdiff_t weights[FK_MAX_DIMS]
    cdef int count, axis, position, other
    for count in range(model.ndim):
        axis, position = model.ndim - 1 - count, count
        weights[axis] = abs(model.strides[axis]) if model.shape[axis] != 1 else 0
        for other in reversed(range(count)):
            if weights[axis] and weights[inner_first[other]]:
                if weights[inner_first[other]] <= weights[axis]:
                    break
                position = other
        for other in reversed(range(position, count)):
            inner_first[other + 1] = inner_first[other]
        inner_first[position] = axis
    cdef ptrdiff_t stride = model.itemsize
    for position in range(model.ndim):
        strides[inner_first[position]] = stride
        stride *= shape[inner_first[position]]
