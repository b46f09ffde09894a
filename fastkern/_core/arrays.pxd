# The arrays that operations take. An `array` is a plain NumPy array or an ArrayView. Only the
# functions here read either, and they are inline because a small call is over in 100 ns.
cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport FK_BYTES, fk_array
from fastkern._core.dtypes cimport code_in_any_byte_order, code_of_numpy_dtype, is_swapped


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    # It steals a reference to the dtype.
    object PyArray_NewFromDescr(
        PyTypeObject *subtype, cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
        const ptrdiff_t *strides, void *data, int flags, PyObject *parent)
    int PyArray_FailUnlessWriteable(cnp.ndarray array, const char *name) except -1
    bint PyDataType_REFCHK(cnp.dtype dtype)
    void Py_INCREF(PyObject *)


cdef enum:
    # An ArrayView with more axes allocates room for its shape and strides.
    INLINE_DIMS = 8


@cython.final
cdef class ArrayView:
    cdef fk_array array
    cdef readonly object dtype
    cdef bint is_on_gpu, is_writable
    cdef object owner  # It keeps the memory alive.
    cdef object original  # The object that stands for this array in a result, or None.
    cdef ptrdiff_t inline_words[2 * INLINE_DIMS]


cdef ArrayView new_view(void *data, dtype, int ndim, const ptrdiff_t *shape,
                        const ptrdiff_t *strides)
cdef ArrayView view_over(array, dtype)
cdef object as_ndarray(value)
cdef cnp.ndarray as_raw_items(ArrayView view)
cdef object empty_on_host(shape, dtype)
cdef bint is_memmap(a) noexcept
cdef bint arrays_may_overlap(a, b) noexcept
cdef bint strides_are_bounded(const fk_array *array) noexcept
cdef bint has_order(const fk_array *array, bint fortran) noexcept
cdef void dense_strides(ptrdiff_t *strides, int ndim, const ptrdiff_t *shape, ptrdiff_t itemsize,
                        bint fortran) noexcept
cdef const ptrdiff_t *strides_like(ptrdiff_t *strides, const fk_array *model, cnp.NPY_ORDER order,
                                   const ptrdiff_t *shape, ptrdiff_t itemsize) noexcept
cdef void strides_of_reduction(ptrdiff_t *strides, const fk_array *model,
                               const ptrdiff_t *shape) noexcept


cdef inline bint is_plain(a) noexcept:
    """Whether it is a NumPy array. Other subclasses give their own meaning to NumPy's functions."""
    return cnp.PyArray_CheckExact(a) or is_memmap(a)


cdef inline bint is_array(a) noexcept:
    return cnp.PyArray_CheckExact(a) or type(a) is ArrayView or is_memmap(a)


cdef inline bint is_trivially_copyable(a) noexcept:
    """Whether it is an array whose items can be copied as bytes. Objects and variable-length
    strings cannot, since they point to other memory."""
    if type(a) is ArrayView:
        return True
    if not is_plain(a):
        return False
    cdef cnp.dtype dtype = (<cnp.ndarray>a).descr
    return dtype.type_num >= 0 and not PyDataType_REFCHK(dtype)


cdef inline bint is_gpu_array(a) noexcept:
    return type(a) is ArrayView and (<ArrayView>a).is_on_gpu


cdef inline object dtype_of(array):
    return (<ArrayView>array).dtype if type(array) is ArrayView else (<cnp.ndarray>array).descr


cdef inline bint is_writable(array) noexcept:
    if type(array) is ArrayView:
        return (<ArrayView>array).is_writable
    return cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array)


cdef inline int check_writable(array, const char *name) except -1:
    """An ArrayView was checked when it was imported."""
    return 0 if type(array) is ArrayView else PyArray_FailUnlessWriteable(<cnp.ndarray>array, name)


cdef inline bint is_contiguous(array, bint fortran) noexcept:
    if type(array) is ArrayView:
        return has_order(&(<ArrayView>array).array, fortran)
    if fortran:
        return cnp.PyArray_IS_F_CONTIGUOUS(<cnp.ndarray>array)
    return cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array)


cdef inline fk_array describe(array) noexcept:
    """The result borrows the shape and strides, so this is for arrays that no other thread has."""
    if type(array) is ArrayView:
        return (<ArrayView>array).array
    return fk_array(
        data=cnp.PyArray_BYTES(<cnp.ndarray>array),
        shape=<ptrdiff_t *>cnp.PyArray_DIMS(<cnp.ndarray>array),
        strides=<ptrdiff_t *>cnp.PyArray_STRIDES(<cnp.ndarray>array),
        itemsize=cnp.PyArray_ITEMSIZE(<cnp.ndarray>array),
        ndim=cnp.PyArray_NDIM(<cnp.ndarray>array),
        dtype=code_of_numpy_dtype((<cnp.ndarray>array).descr))


cdef inline fk_array snapshot(array, ptrdiff_t *words) noexcept:
    """Describes a caller's array, with its shape and strides copied to `words`, which has room for
    two per axis. Another thread that sets a NumPy array's shape frees the old one."""
    cdef fk_array described = describe(array)
    cdef int axis
    for axis in range(described.ndim):
        words[axis], words[described.ndim + axis] = described.shape[axis], described.strides[axis]
    described.shape, described.strides = words, words + described.ndim
    return described


cdef inline bint accept_swapped_items(fk_array *described, array) noexcept:
    """For an operation whose CPU kernels read the other byte order: gives such an array on the host
    its real dtype in place of FK_BYTES. Returns whether its bytes need swapping."""
    if described.dtype != FK_BYTES or is_gpu_array(array) or not is_swapped(dtype_of(array)):
        return False
    described.dtype = code_in_any_byte_order(dtype_of(array))
    return described.itemsize > 1


cdef inline bint has_shape(const fk_array *array, int ndim, const ptrdiff_t *shape) noexcept:
    cdef int axis
    if array.ndim != ndim:
        return False
    for axis in range(ndim):
        if array.shape[axis] != shape[axis]:
            return False
    return True


cdef inline cnp.ndarray new_ndarray(cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
                                    const ptrdiff_t *strides):
    """The strides are dense. If they are NULL, the array is in C order."""
    Py_INCREF(<PyObject *>dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(
        &PyArray_Type, dtype, ndim, shape, strides, NULL, 0, NULL)
