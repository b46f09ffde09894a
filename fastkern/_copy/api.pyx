"""Copies between layouts, with NumPy's signatures and results."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._copy.frame cimport (
    clear_gaps, copy_by_numpy, copy_into, has_gaps, run_copy, write_first_items)
from fastkern._driver.driver cimport Batch, answer, defer, take_up
from fastkern._interop.frameworks cimport is_dask_array, why_not_plain
from fastkern._core.ndarray cimport holds_bytes, is_plain, is_stand_in, snapshot_of, view_of
from fastkern._core.runtime cimport (
    bfloat16_stand_in, prefer_huge_pages, record_dask_route, record_idle_route, record_numpy_route,
    refuse_stand_in)
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, READ, WRITE
from fastkern._copy.transfer cimport copy_to_gpu, download, download_into
from fastkern._interop.context cimport Visit, allocates, is_on_gpu, place_of, start_visit

import operator

import numpy as np

from fastkern._interop.containers import is_masked, to_plain

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    int PyArray_OrderConverter(order, cnp.NPY_ORDER *converted) except 0
    object PyArray_NewLikeArray(cnp.ndarray model, cnp.NPY_ORDER order, PyObject *dtype, int subok)


cdef const char *CONVERTS = b"no kernel converts the dtype while it copies"
# Bound now, because a program may replace NumPy's functions by fastkern's.
cdef object numpy_copy = np.copy
cdef object numpy_ascontiguousarray = np.ascontiguousarray
cdef object numpy_asfortranarray = np.asfortranarray
cdef frozenset CASTINGS = frozenset(["no", "equiv", "safe", "same_kind", "unsafe"])


cdef inline bint is_in_order(cnp.ndarray a, bint fortran) noexcept:
    return cnp.PyArray_IS_F_CONTIGUOUS(a) if fortran else cnp.PyArray_IS_C_CONTIGUOUS(a)


cdef inline bint is_fortran_order(cnp.ndarray a, cnp.NPY_ORDER layout) noexcept:
    return layout == cnp.NPY_FORTRANORDER or (
        layout == cnp.NPY_ANYORDER and cnp.PyArray_ISFORTRAN(a))


cdef const char *why_no_kernel(a, const char *otherwise) except NULL:
    if not is_plain(a):
        return why_not_plain(a)
    if not holds_bytes(a):
        return b"items that point to other memory cannot be copied as bytes"
    return otherwise


cdef inline bint is_record_with_gaps(cnp.dtype dtype) except -1:
    return cnp.PyDataType_HASFIELDS(dtype) and has_gaps(dtype)


cdef int defer_copy(Batch batch, Visit visit, c.fk_array dst, c.fk_array src) except -1:
    cdef c.fk_call call
    call.op, call.place, call.out, call.input = c.FK_COPY, place_of(visit), dst, src
    defer(batch, &call)
    return 0


cdef copy_in_order(Batch batch, Visit visit, cnp.ndarray a, cnp.NPY_ORDER order):
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    cdef c.fk_array source = snapshot_of(a, words)
    cdef cnp.ndarray result
    if allocates(visit):
        result = visit.allocate_like(a, order, a.descr, source.shape)
    else:
        result = <cnp.ndarray>PyArray_NewLikeArray(a, order, NULL, 0)
    if is_record_with_gaps(result.descr):
        run_copy(visit, view_of(result), source)
        clear_gaps(visit, view_of(result), result.descr)
    elif batch is None:
        run_copy(visit, view_of(result), source)
    else:
        defer_copy(batch, visit, view_of(result), source)
    return result


cdef map_chunks(a, function, tuple arguments, dtype):
    result = a.map_blocks(function, *arguments, dtype=dtype)
    record_dask_route()
    return result


cdef make_contiguous(Batch batch, Visit visit, a, dtype, like, cnp.NPY_ORDER order):
    if (like is None and holds_bytes(a) and cnp.PyArray_NDIM(<cnp.ndarray>a) > 0
            and (dtype is None or np.dtype(dtype) is (<cnp.ndarray>a).descr)):
        if not is_in_order(<cnp.ndarray>a, order == cnp.NPY_FORTRANORDER):
            return copy_in_order(batch, visit, <cnp.ndarray>a, order)
        record_idle_route(is_on_gpu(visit), b"the array is contiguous already")
        return a if cnp.PyArray_CheckExact(a) else a.view(np.ndarray)
    if is_on_gpu(visit):
        if like is not None or (dtype is not None and np.dtype(dtype) != a.dtype):
            raise TypeError(f"no GPU kernel converts {a.dtype} while copying, or takes `like`")
        return copy_in_order(None, visit, a if a.ndim else a.reshape(1), order)
    if like is None and is_dask_array(a):
        dtype = a.dtype if dtype is None else np.dtype(dtype)
        function = ascontiguousarray if order == cnp.NPY_CORDER else asfortranarray
        return map_chunks(a if a.ndim else a.reshape(1), function, (dtype,), dtype)
    if dtype is not None and is_stand_in(a) != (dtype is bfloat16_stand_in()):
        refuse_stand_in()
    record_numpy_route(why_no_kernel(
        a, <const char *>b"no kernel takes like, or a 0-d array" if dtype is None else CONVERTS))
    function = numpy_ascontiguousarray if order == cnp.NPY_CORDER else numpy_asfortranarray
    return function(a, dtype) if like is None else function(a, dtype, like=like)


cdef inline make_one_contiguous(Batch batch, a, dtype, like, cnp.NPY_ORDER order):
    cdef Visit visit = start_visit(a, None)
    if visit is not None:
        a, dtype = visit.borrow(a, DIFFERENTIABLE), visit.read_dtype(dtype)
    return answer(batch, visit, make_contiguous(batch, visit, a, dtype, like, order))


cdef inline make_any_contiguous(a, dtype, like, cnp.NPY_ORDER order):
    if type(a) is not Batch:
        return make_one_contiguous(None, a, dtype, like, order)
    cdef Batch batch = <Batch>a
    cdef ptrdiff_t i
    for i in range(batch.count):
        batch.results[i] = make_one_contiguous(batch, take_up(batch, i), dtype, like, order)
    batch.run()
    return batch.finish()


def ascontiguousarray(a, dtype=None, *, like=None):
    """Return a C-contiguous array of at least one dimension, as `numpy.ascontiguousarray` does.

    Parameters
    ----------
    a : array_like
        Returned itself if it is such an array already.
    dtype, like : optional
        A conversion, or a `like`, is left to NumPy.

    Examples
    --------
    >>> fk.ascontiguousarray(np.arange(6).reshape(2, 3).T).strides
    (16, 8)
    """
    return make_any_contiguous(a, dtype, like, cnp.NPY_CORDER)


def asfortranarray(a, dtype=None, *, like=None):
    """Return a Fortran-contiguous array, as `numpy.asfortranarray` does.

    The parameters are those of `ascontiguousarray`.

    Examples
    --------
    >>> fk.asfortranarray(np.arange(6).reshape(2, 3)).strides
    (8, 16)
    """
    return make_any_contiguous(a, dtype, like, cnp.NPY_FORTRANORDER)


cdef inline copy_one(Batch batch, a, order, subok):
    cdef cnp.NPY_ORDER layout = cnp.NPY_KEEPORDER
    if holds_bytes(a) and (subok is False or (subok is True and cnp.PyArray_CheckExact(a))):
        PyArray_OrderConverter(order, &layout)
        return copy_in_order(batch, None, <cnp.ndarray>a, layout)
    cdef Visit visit = start_visit(a, None)
    if visit is not None:
        PyArray_OrderConverter(order, &layout)
        result = copy_in_order(batch, visit, visit.borrow(a, DIFFERENTIABLE), layout)
        return answer(batch, visit, result)
    if is_dask_array(a):
        PyArray_OrderConverter(order, &layout)
        return map_chunks(a, copy, (order, bool(subok)), a.dtype)
    record_numpy_route(why_no_kernel(a, b"no kernel keeps a subclass"))
    if subok is not False:
        return numpy_copy(a, order=order, subok=subok)
    return numpy_copy(a) if order == "K" else numpy_copy(a, order=order)


def copy(a, order="K", subok=False):
    """Return a copy of an array, as `numpy.copy` does.

    Parameters
    ----------
    a : array_like
    order : {"K", "A", "C", "F"}
        The copy's layout. "K" keeps the order of the axes in memory.
    subok : bool
        Whether a subclass stays one.

    Examples
    --------
    >>> fk.copy(np.arange(6).reshape(2, 3)[:, ::-1])
    array([[2, 1, 0],
           [5, 4, 3]])
    """
    if type(a) is not Batch:
        return copy_one(None, a, order, subok)
    cdef Batch batch = <Batch>a
    cdef ptrdiff_t i
    for i in range(batch.count):
        batch.results[i] = copy_one(batch, take_up(batch, i), order, subok)
    batch.run()
    return batch.finish()


cdef int refuse_lazy_destination(dst) except -1:
    if is_dask_array(dst):
        raise TypeError("a Dask array has no memory to write to; assign to it with dst[...] = src")
    return 0


cdef const char *why_copyto_has_no_kernel(dst, src, where) except NULL:
    if not holds_bytes(dst) or not holds_bytes(src):
        return why_no_kernel(src if holds_bytes(dst) else dst, CONVERTS)
    if where is not True:
        return b"no kernel takes where"
    if dst.dtype != src.dtype:
        return CONVERTS
    return b"no kernel writes records with gaps, or items that overlap each other"


cdef copy_foreign(Visit visit, dst, src, casting, where):
    refuse_lazy_destination(dst)
    source, target = visit.borrow(src, DIFFERENTIABLE), visit.borrow(dst, WRITE)
    if not is_on_gpu(visit):
        copyto(target, source, casting, where)
    elif not visit.holds_on_gpu(target):
        download_into(visit, target, source, casting, where)
    elif where is not True:
        raise TypeError("copyto has no GPU kernel for a copy with `where`")
    else:
        copy_to_gpu(visit, target, source, casting)
    visit.finish(None)


def copyto(dst, src, casting="same_kind", where=True):
    """Copy `src` into `dst`, broadcasting it, as `numpy.copyto` does.

    Where the two overlap, the result is as if `src` had been copied first.

    Parameters
    ----------
    dst : ndarray
    src : array_like
    casting, where : optional
        A copy that converts or masks is left to NumPy.

    Examples
    --------
    >>> planes = np.empty((3, 2), int)
    >>> fk.copyto(planes, np.arange(6).reshape(2, 3).T)
    >>> planes[0]
    array([0, 3])
    """
    cdef bint usual_casting = type(casting) is str and casting == "same_kind"
    if (where is True and holds_bytes(dst) and holds_bytes(src)
            and (usual_casting or (type(casting) is str and casting in CASTINGS))
            and copy_into(None, <cnp.ndarray>dst, <cnp.ndarray>src)):
        return None
    cdef Visit visit = start_visit(src, dst)
    if visit is not None:
        return copy_foreign(visit, dst, src, casting, where)
    refuse_lazy_destination(dst)
    record_numpy_route(why_copyto_has_no_kernel(dst, src, where))
    return copy_by_numpy(dst, src, casting, where)


cdef int defer_packing(Batch batch, char *target, cnp.ndarray a, bint fortran) except -1:
    cdef c.fk_array source = view_of(a), packed = source
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef ptrdiff_t step = source.itemsize
    cdef int turn, axis
    for turn in range(source.ndim):
        axis = turn if fortran else source.ndim - 1 - turn
        strides[axis] = step
        step *= source.shape[axis]
    packed.data, packed.strides = target, strides
    return defer_copy(batch, None, packed, source)


cdef inline bytes first_bytes(Batch batch, Visit visit, cnp.ndarray a, bint fortran,
                              ptrdiff_t count):
    cdef ptrdiff_t itemsize = cnp.PyArray_ITEMSIZE(a), nbytes = count * itemsize, one = 1
    cdef cnp.dtype dtype = a.descr
    cdef bytes result = PyBytes_FromStringAndSize(NULL, nbytes)
    cdef c.fk_array target = c.fk_array(PyBytes_AS_STRING(result), &nbytes, &one, 1, 1, c.FK_BYTES)
    cdef c.fk_array source = target
    if nbytes >= 1 << 20:  # a small result is spared the call
        prefer_huge_pages(target.data, nbytes)
    if is_on_gpu(visit):
        download(visit, target.data, a.T if fortran else a, count)
    elif (batch is not None and count == cnp.PyArray_SIZE(a)
          and not cnp.PyDataType_HASFIELDS(dtype)):
        defer_packing(batch, target.data, a, fortran)
    elif nbytes == 0 or is_in_order(a, fortran):
        source.data = cnp.PyArray_BYTES(a)
        run_copy(None, target, source)
    else:
        write_first_items(None, target.data, a.T if fortran else a, count)
    if is_record_with_gaps(dtype):
        clear_gaps(None, c.fk_array(target.data, &count, &itemsize, itemsize, 1, c.FK_BYTES), dtype)
    return result


cdef bytes bytes_by_numpy(a, cnp.NPY_ORDER layout, limit):
    """A masked array gives its fill value for each masked item, as its own method does."""
    a = a.compute() if is_dask_array(a) else a
    array = a if is_masked(a) else to_plain(a, "tobytes", "a")
    if array.dtype.hasobject and not isinstance(a, np.ndarray):
        raise TypeError(f"tobytes would give the addresses of the objects in this "
                        f"{type(a).__name__}; pass an array of numbers")
    items = array.T if is_fortran_order(array, layout) else array
    if limit is not None:
        items = items.flat[:min(limit, items.size)]
    if is_masked(a):
        items = items.filled(a.fill_value)
    if has_gaps(items.dtype) and not items.dtype.hasobject:
        return first_bytes(None, None, items, False, items.size)
    record_numpy_route(why_no_kernel(a, CONVERTS))
    return items.tobytes()


cdef inline bytes_of_one(Batch batch, a, cnp.NPY_ORDER layout, limit):
    cdef Visit visit = start_visit(a, None)
    if visit is not None:
        a = visit.borrow(a, READ)
    if not holds_bytes(a):
        return bytes_by_numpy(a, layout, limit)
    cdef cnp.ndarray array = <cnp.ndarray>a
    cdef ptrdiff_t count = cnp.PyArray_SIZE(array)
    if limit is not None and limit < count:
        count = limit
    return answer(batch, visit,
                  first_bytes(batch, visit, array, is_fortran_order(array, layout), count))


def tobytes(a, order="C", *, limit=None):
    """Return an array's items as bytes, as `numpy.ndarray.tobytes` does.

    The bytes between the fields of a record are zero.

    Parameters
    ----------
    a : array_like
    order : {"C", "F", "A", "K"}
        The order of the items. "A" is "F" for a Fortran-contiguous array, and "K" is "C".
    limit : int, optional
        Return at most this many items, and read no others.

    Examples
    --------
    >>> fk.tobytes(np.arange(6, dtype=np.uint8).reshape(2, 3).T, limit=4).hex()
    '00030104'
    """
    cdef cnp.NPY_ORDER layout = cnp.NPY_CORDER
    if order is not "C":  # no-cython-lint: the default is known by identity, which is quickest
        PyArray_OrderConverter(order, &layout)
    if limit is not None:
        limit = operator.index(limit)
        if limit < 0:
            raise ValueError(f"tobytes needs a limit of 0 or more, not {limit}")
    if type(a) is not Batch:
        return bytes_of_one(None, a, layout, limit)
    cdef Batch batch = <Batch>a
    cdef ptrdiff_t i
    for i in range(batch.count):
        batch.results[i] = bytes_of_one(batch, take_up(batch, i), layout, limit)
    batch.run()
    return batch.finish()
