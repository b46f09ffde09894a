# NumPy arrays as the call frame sees them. Inline, because a small call is over in 100 ns.
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t
from libc.string cimport strcmp

from fastkern._core cimport call as c
from fastkern._core.runtime cimport bfloat16_stand_in, is_memmap


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    # It steals a reference to the dtype.
    object PyArray_NewFromDescr(
        PyTypeObject *subtype, cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
        const ptrdiff_t *strides, void *data, int flags, PyObject *parent)
    int PyArray_FailUnlessWriteable(cnp.ndarray array, const char *name) except -1
    bint PyDataType_REFCHK(cnp.dtype dtype)
    void Py_INCREF(PyObject *)


cdef struct byte_range:
    uintptr_t start, end


cdef inline bint is_plain(a) noexcept:
    """Other subclasses give their own meaning to NumPy's functions."""
    return cnp.PyArray_CheckExact(a) or is_memmap(a)


cdef inline bint holds_bytes(a) noexcept:
    """Objects and variable-length strings point to memory that a bytewise copy would share."""
    if not is_plain(a):
        return False
    cdef cnp.dtype dtype = (<cnp.ndarray>a).descr
    return dtype.type_num >= 0 and not PyDataType_REFCHK(dtype)


cdef inline bint is_stand_in(a) noexcept:
    """Whether it is an array of bfloat16 that NumPy sees only as bytes."""
    return cnp.PyArray_Check(a) and (<cnp.ndarray>a).descr is bfloat16_stand_in()


cdef inline c.fk_dtype dtype_of(cnp.dtype dtype) noexcept:
    """By kind and size, since long and long long are one type under two numbers."""
    cdef int number = dtype.type_num
    if not cnp.PyArray_ISNBO(dtype.byteorder):
        return c.FK_BYTES
    if number == cnp.NPY_FLOAT:
        return c.FK_FLOAT32
    if number == cnp.NPY_DOUBLE:
        return c.FK_FLOAT64
    if cnp.PyTypeNum_ISINTEGER(number):
        return <c.fk_dtype>((c.FK_INT8 if cnp.PyTypeNum_ISSIGNED(number) else c.FK_UINT8)
                            + <int>(3 if dtype.itemsize == 8 else dtype.itemsize >> 1))
    if number == cnp.NPY_BOOL:
        return c.FK_BOOL
    if number == cnp.NPY_FLOAT16:
        return c.FK_FLOAT16
    if number == cnp.NPY_CFLOAT:
        return c.FK_COMPLEX64
    if number == cnp.NPY_CDOUBLE:
        return c.FK_COMPLEX128
    if number == cnp.NPY_DATETIME or number == cnp.NPY_TIMEDELTA:
        return c.FK_TIME
    if dtype is bfloat16_stand_in() or strcmp(dtype.typeobj.tp_name, b"ml_dtypes.bfloat16") == 0:
        return c.FK_BFLOAT16
    return c.FK_BYTES


cdef inline c.fk_array view_of(cnp.ndarray a) noexcept:
    """It borrows the shape and strides of `a`, so it is for arrays that no other thread knows."""
    return c.fk_array(
        data=cnp.PyArray_BYTES(a), shape=<ptrdiff_t *>cnp.PyArray_DIMS(a),
        strides=<ptrdiff_t *>cnp.PyArray_STRIDES(a), itemsize=cnp.PyArray_ITEMSIZE(a),
        ndim=cnp.PyArray_NDIM(a), dtype=dtype_of(a.descr))


cdef inline c.fk_array with_own_layout(c.fk_array array, ptrdiff_t *words) noexcept:
    """The same, with its shape and strides copied to `words`, which has room for two per axis."""
    cdef int axis
    for axis in range(array.ndim):
        words[axis], words[array.ndim + axis] = array.shape[axis], array.strides[axis]
    array.shape, array.strides = words, words + array.ndim
    return array


cdef inline c.fk_array snapshot_of(cnp.ndarray a, ptrdiff_t *words) noexcept:
    """For the caller's arrays: another thread that sets their shape frees the old one."""
    return with_own_layout(view_of(a), words)


cdef inline byte_range bytes_of_view(cnp.ndarray a) noexcept:
    """From the lowest byte of any item to the highest. The range is empty if the array is."""
    cdef uintptr_t start = <uintptr_t>cnp.PyArray_DATA(a), end = start + cnp.PyArray_ITEMSIZE(a)
    cdef ptrdiff_t reach
    cdef int axis
    if cnp.PyArray_SIZE(a) == 0:
        return byte_range(start, start)
    for axis in range(cnp.PyArray_NDIM(a)):
        reach = (cnp.PyArray_DIM(a, axis) - 1) * cnp.PyArray_STRIDE(a, axis)
        start += min(reach, 0)
        end += max(reach, 0)
    return byte_range(start, end)


cdef inline cnp.ndarray new_array(cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
                                  const ptrdiff_t *strides):
    """In C order if `strides` is NULL. Otherwise the strides leave no gaps."""
    Py_INCREF(<PyObject *>dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(
        &PyArray_Type, dtype, ndim, shape, strides, NULL, 0, NULL)


cdef inline cnp.ndarray array_over(void *data, cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
                                   const ptrdiff_t *strides, bint writable):
    """It does not own `data`. If that is on a GPU, the array only describes it, and must never
    reach code that reads items: NumPy's, or a user's."""
    Py_INCREF(<PyObject *>dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(
        &PyArray_Type, dtype, ndim, shape, strides, data if data else <void *>&PyArray_Type,
        cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL)


cdef inline ptrdiff_t bytes_in(const c.fk_array *array) noexcept:
    cdef ptrdiff_t size = array.itemsize
    cdef int axis
    for axis in range(array.ndim):
        size *= array.shape[axis]
    return size


cdef inline bint has_shape(const c.fk_array *array, int ndim, const ptrdiff_t *shape) noexcept:
    cdef int axis
    if array.ndim != ndim:
        return False
    for axis in range(ndim):
        if array.shape[axis] != shape[axis]:
            return False
    return True


cdef inline bint spans_an_address_range(cnp.ndarray a) noexcept:
    """False if others' strides are so large that an offset could overflow."""
    cdef double reach = 0
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(a) if cnp.PyArray_SIZE(a) else 0):
        reach += abs(<double>cnp.PyArray_STRIDE(a, axis)) * (cnp.PyArray_DIM(a, axis) - 1)
    return reach < 2.0 ** 60
