"""The public functions for copies and casts, with NumPy's signatures and results."""

cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._copy.frame cimport (
    check_casting, copy_by_numpy, copy_into, has_cast_kernel, why_no_kernel)
from fastkern._copy.ops cimport (
    AsType, BytesArguments, CastArguments, ContiguousArguments, Copy, CopyArguments, MakeContiguous,
    ToBytes)
from fastkern._copy.transfer cimport copy_to_gpu, copy_to_new_device_array, download_into
from fastkern._core.arrays cimport dtype_of, is_gpu_array, is_trivially_copyable
from fastkern._core.dtypes cimport are_equivalent
from fastkern._core.runtime cimport record_numpy_route
from fastkern._driver.driver cimport apply
from fastkern._interop.context cimport InteropContext, is_on_gpu, open_context
from fastkern._interop.frameworks cimport is_dask_array
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, WRITE

from fastkern._driver.driver import implements

cnp.import_array()

cdef const char *CONVERTS = b"no kernel casts between these dtypes"
cdef dict CASTINGS = {
    "no": cnp.NPY_NO_CASTING, "equiv": cnp.NPY_EQUIV_CASTING, "safe": cnp.NPY_SAFE_CASTING,
    "same_kind": cnp.NPY_SAME_KIND_CASTING, "unsafe": cnp.NPY_UNSAFE_CASTING}

cdef AsType ASTYPE = AsType()


@implements(ASTYPE)
def astype(x, dtype, /, *, copy=True, device=None, order="K", saturate=False):
    """Cast an array to another dtype, as `numpy.astype` does.

    A float is rounded once, to the nearest value. A change of layout happens in the same pass. On
    the CPU, a value that is out of range is reported as `numpy.errstate` asks.

    Parameters
    ----------
    x : ndarray
        The input. It may also be another framework's array, on the CPU or on a GPU.
    dtype : dtype
        The result's dtype. It may be one of ml_dtypes or of PyTorch.
    copy : bool, optional
        If false, `x` itself is returned if it has that dtype and `order` already, and `saturate` is
        false.
    device : optional
        None, or the device that holds `x`.
    order : {"K", "A", "C", "F"}, optional
        The result's layout, as in `copy`.
    saturate : bool, optional
        If true, each value is clamped to the finite range of `dtype`, so nothing overflows or wraps
        around. A NaN stays a NaN in a float, and becomes 0 in an integer.

    Returns
    -------
    ndarray
        The cast items, as the same kind of array as `x`.

    See Also
    --------
    copyto : Casts into an existing array.
    ascontiguousarray : Casts into C order.

    Examples
    --------
    >>> fk.astype(np.array([-7.5, 3.9, 300.0]), np.uint8, saturate=True)
    array([  0,   3, 255], dtype=uint8)
    """
    cdef CastArguments arguments = CastArguments(
        <PyObject *>dtype, <PyObject *>copy, <PyObject *>device, <PyObject *>order,
        <PyObject *>saturate)
    return apply(ASTYPE, x, None, &arguments)


cdef MakeContiguous ASCONTIGUOUSARRAY = MakeContiguous("ascontiguousarray", fortran=False)


@implements(ASCONTIGUOUSARRAY)
def ascontiguousarray(a, dtype=None, *, like=None):
    """Return an array that is contiguous in C order, as `numpy.ascontiguousarray` does.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    dtype : dtype, optional
        The result's dtype. The default is that of `a`. A cast follows the rules of `astype`.
    like : array_like, optional
        An array whose framework is to create the result. NumPy runs a call that gives it.

    Returns
    -------
    ndarray
        An array of at least one dimension. It is `a` itself if `a` is such an array already.

    See Also
    --------
    asfortranarray : The same for the other order.
    copy : Always returns a new array.

    Examples
    --------
    >>> fk.ascontiguousarray(np.zeros((2, 3), np.uint8).T).strides
    (2, 1)
    """
    cdef ContiguousArguments arguments = ContiguousArguments(<PyObject *>dtype, <PyObject *>like)
    return apply(ASCONTIGUOUSARRAY, a, None, &arguments)


cdef MakeContiguous ASFORTRANARRAY = MakeContiguous("asfortranarray", fortran=True)


@implements(ASFORTRANARRAY)
def asfortranarray(a, dtype=None, *, like=None):
    """Return an array that is contiguous in Fortran order, as `numpy.asfortranarray` does.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    dtype : dtype, optional
        The result's dtype. The default is that of `a`. A cast follows the rules of `astype`.
    like : array_like, optional
        An array whose framework is to create the result. NumPy runs a call that gives it.

    Returns
    -------
    ndarray
        An array of at least one dimension. It is `a` itself if `a` is such an array already.

    See Also
    --------
    ascontiguousarray : The same for the other order.
    copy : Always returns a new array.

    Examples
    --------
    >>> fk.asfortranarray(np.zeros((2, 3), np.uint8)).strides
    (1, 2)
    """
    cdef ContiguousArguments arguments = ContiguousArguments(<PyObject *>dtype, <PyObject *>like)
    return apply(ASFORTRANARRAY, a, None, &arguments)


cdef Copy COPY = Copy()


@implements(COPY)
def copy(a, order="K", subok=False):
    """Return a copy of an array, as `numpy.copy` does.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    order : {"K", "A", "C", "F"}, optional
        The copy's layout. "K" keeps the order that the axes of `a` have in memory. "A" means "F"
        if `a` is contiguous in Fortran order, and "C" otherwise.
    subok : bool, optional
        If true, a subclass of ndarray stays that subclass, and NumPy runs the call.

    Returns
    -------
    ndarray
        A new array with the items of `a`.

    See Also
    --------
    ascontiguousarray : Copies only if the array is not in C order already.
    copyto : Copies into an existing array.

    Examples
    --------
    >>> fk.copy(np.arange(6).reshape(2, 3)[:, ::-1])
    array([[2, 1, 0],
           [5, 4, 3]])
    """
    cdef CopyArguments arguments = CopyArguments(<PyObject *>order, <PyObject *>subok)
    return apply(COPY, a, None, &arguments)


cdef ToBytes TOBYTES = ToBytes()


@implements(TOBYTES)
def tobytes(a, order="C", *, limit=None):
    """Return an array's items as bytes, as `numpy.ndarray.tobytes` does.

    The bytes between the fields of a record are zero.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    order : {"C", "F", "A", "K"}, optional
        The order of the items. "A" means "F" if `a` is contiguous in Fortran order, and "C"
        otherwise. "K" means "C".
    limit : int, optional
        The largest number of items to return. No other items are read.

    Returns
    -------
    bytes
        The items, one after another.

    See Also
    --------
    ascontiguousarray : Returns the same bytes as an array.

    Examples
    --------
    >>> list(fk.tobytes(np.array([[1, 2, 3], [4, 5, 6]], np.uint8).T, limit=4))
    [1, 4, 2, 5]
    """
    cdef BytesArguments arguments = BytesArguments(<PyObject *>order, <PyObject *>limit)
    return apply(TOBYTES, a, None, &arguments)


cdef const char *why_copyto_has_no_kernel(dst, src, where) except NULL:
    if not is_trivially_copyable(dst) or not is_trivially_copyable(src):
        return why_no_kernel(src if is_trivially_copyable(dst) else dst, CONVERTS)
    if where is not True:
        return b"no kernel takes where"
    if not (are_equivalent(dtype_of(dst), dtype_of(src))
            or has_cast_kernel(None, dtype_of(dst), dtype_of(src))):
        return CONVERTS
    return b"no kernel writes records with gaps, or items that overlap each other"


cdef inline bint copy_with_kernel(dst, src, casting, where) except -1:
    """For arrays on the host. Returns False, with nothing written, if no kernel ran."""
    if not (where is True and is_trivially_copyable(dst) and is_trivially_copyable(src)):
        return False
    if casting is "same_kind":  # no-cython-lint: the default is known by identity, which is quickest
        return copy_into(None, dst, src, cnp.NPY_SAME_KIND_CASTING)
    return (type(casting) is str and (rule := CASTINGS.get(casting)) is not None
            and copy_into(None, dst, src, <cnp.NPY_CASTING><int>rule))


cdef object copy_without_kernel(dst, src, casting, where):
    record_numpy_route(why_copyto_has_no_kernel(dst, src, where))
    return copy_by_numpy(dst, src, casting, where)


cdef int copy_foreign(InteropContext context, dst, src, casting, where) except -1:
    source = context.import_argument(src, DIFFERENTIABLE)
    target = context.import_argument(dst, WRITE)
    if not is_on_gpu(context):
        if not copy_with_kernel(target, source, casting, where):
            if is_trivially_copyable(target) and is_trivially_copyable(source):
                check_casting(dtype_of(source), dtype_of(target), casting)
            copy_without_kernel(target, source, casting, where)
    elif not is_gpu_array(target):
        download_into(context, target, source, casting, where)
    elif where is not True:
        raise TypeError("copyto has no GPU kernel for a copy with `where`")
    else:
        copy_to_gpu(context, target, source, casting)
    context.close(None)
    return 0


def copyto(dst, src, casting="same_kind", where=True):
    """Copy `src` into `dst`, as `numpy.copyto` does.

    If the two arrays overlap, the result is as if `src` had been copied first. This function also
    moves data between the host and a GPU.

    Parameters
    ----------
    dst : ndarray
        The array to write. It may also be another framework's array, on the CPU or on a GPU.
    src : array_like
        The items to copy, which are broadcast to the shape of `dst`.
    casting : {"no", "equiv", "safe", "same_kind", "unsafe"}, optional
        The allowed casts, as in `numpy.can_cast`. A cast follows the rules of `astype`.
    where : array_like of bool, optional
        The items of `dst` to write. NumPy runs a call that gives it.

    Returns
    -------
    None

    See Also
    --------
    copy : Copies into a new array.
    to_device : Copies into a new array on a GPU.

    Examples
    --------
    >>> planes = np.empty((3, 2), int)
    >>> fk.copyto(planes, np.array([[1, 2, 3], [4, 5, 6]]).T)
    >>> planes[0]
    array([1, 4])
    """
    if copy_with_kernel(dst, src, casting, where):
        return None
    if is_dask_array(dst):
        raise TypeError("a Dask array has no memory to write to; assign to it with dst[...] = src")
    cdef InteropContext context = open_context(src, dst)
    if context is None:
        return copy_without_kernel(dst, src, casting, where)
    copy_foreign(context, dst, src, casting, where)


def to_device(a):
    """Copy an array to the current GPU.

    Parameters
    ----------
    a : array_like
        The input, of any dtype that holds no objects. An array that is on a GPU already is copied
        within that GPU.

    Returns
    -------
    DeviceArray
        A new array in C order.

    Raises
    ------
    RuntimeError
        If there is no usable GPU. The message gives the reason.

    See Also
    --------
    DeviceArray.to_numpy : Copies the array back to the host.
    wrap : Describes GPU memory that exists already, without a copy.

    Examples
    --------
    >>> if fk.info().gpus:
    ...     assert fk.argmax(fk.to_device([3, 9, 4])).to_numpy() == 1
    """
    return copy_to_new_device_array(a)
