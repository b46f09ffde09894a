"""Turns a reduction's arguments into a call frame. What it cannot take, bad arguments included, it
leaves to NumPy, so that the errors are NumPy's own."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport INT32_MAX, int64_t, uint64_t

from fastkern._core cimport call as c
from fastkern._driver.driver cimport lasting_words
from fastkern._core.ndarray cimport (
    PyArray_FailUnlessWriteable, bytes_in, has_shape, is_plain, snapshot_of, view_of)
from fastkern._core.runtime cimport may_overlap, may_overlap_itself, run
from fastkern._interop.context cimport allocate, allocates, place_of

import warnings

import numpy as np

cnp.import_array()


cdef extern from "numpy/arrayscalars.h":
    """
    static PyObject *new_intp_scalar(npy_intp value) {
        PyObject *scalar = PyArrayScalar_New(Long);
        if (scalar) PyArrayScalar_ASSIGN(scalar, Long, value);
        return scalar;
    }
    """
    object new_intp_scalar(ptrdiff_t value)
    object PyArray_Scalar(void *data, cnp.dtype dtype, PyObject *base)


cdef object NO_VALUE = np._NoValue
cdef object INTEGER = np.integer
cdef cnp.dtype INTP = np.dtype(np.intp)
# Scalars are immutable, and making one is a seventh of a small call.
cdef tuple SMALL_INDICES = tuple(np.arange(256, dtype=np.intp))
cdef ptrdiff_t NO_STRIDES[c.FK_MAX_DIMS]


cdef struct Reduction:
    c.fk_call *call  # on the stack, or in its place in a batch
    int wanted
    bint keeps_dims
    ptrdiff_t length  # the number of items that each result stands for
    int ndim  # of a result
    ptrdiff_t shape[c.FK_MAX_DIMS]
    # A reduction has at most two results. Each is one item, or has strides over the input's axes.
    ptrdiff_t *words


cdef bint add_axis(uint64_t *axes, axis, int ndim) except -1:
    cdef int overflow = 0
    if type(axis) is not int and not isinstance(axis, INTEGER):
        return False
    cdef long position = PyLong_AsLongAndOverflow(axis, &overflow)
    if position < 0:
        position += ndim
    if overflow or position < 0 or position >= ndim or axes[0] >> position & 1:
        return False
    axes[0] |= <uint64_t>1 << position
    return True


cdef inline bint read_axes(Reduction *r, axis) except -1:
    cdef uint64_t *axes = &r.call.reduce.axes
    axes[0] = ~(<uint64_t>0) if axis is None else 0
    if axis is None:
        return True
    if type(axis) is not tuple or r.wanted & INDICES:
        return add_axis(axes, axis, r.call.input.ndim)
    for one in <tuple>axis:
        if not add_axis(axes, one, r.call.input.ndim):
            return False
    return True


cdef inline bint is_reduced(const Reduction *r, int axis) noexcept:
    return r.call.reduce.axes >> axis & 1


cdef inline bint shape_result(Reduction *r) noexcept:
    """False if a reduced axis is empty."""
    cdef int axis
    r.ndim, r.length = 0, 1
    for axis in range(r.call.input.ndim):
        if is_reduced(r, axis):
            r.length *= r.call.input.shape[axis]
        if r.keeps_dims or not is_reduced(r, axis):
            r.shape[r.ndim] = 1 if is_reduced(r, axis) else r.call.input.shape[axis]
            r.ndim += 1
    return r.length != 0


cdef void follow_layout(const Reduction *r, ptrdiff_t *strides) noexcept:
    """The strides that NumPy gives a result of values: the input's axes, sorted by their strides.
    An axis of length 1 or stride 0 has no say in that."""
    cdef const c.fk_array *a = &r.call.input
    cdef int inner_first[c.FK_MAX_DIMS]
    cdef ptrdiff_t weights[c.FK_MAX_DIMS]
    cdef ptrdiff_t by_axis[c.FK_MAX_DIMS]
    cdef int count, axis, place, other
    for count in range(a.ndim):
        axis, place = a.ndim - 1 - count, count
        weights[axis] = abs(a.strides[axis]) if a.shape[axis] != 1 else 0
        for other in reversed(range(count)):
            if weights[axis] and weights[inner_first[other]]:
                if weights[inner_first[other]] <= weights[axis]:
                    break
                place = other
        for other in reversed(range(place, count)):
            inner_first[other + 1] = inner_first[other]
        inner_first[place] = axis
    cdef ptrdiff_t step = a.itemsize
    for place in range(a.ndim):
        axis = inner_first[place]
        by_axis[axis] = step
        step *= 1 if is_reduced(r, axis) else a.shape[axis]
    place = 0
    for axis in range(a.ndim):
        if r.keeps_dims or not is_reduced(r, axis):
            strides[place] = by_axis[axis]
            place += 1


cdef inline bint holds_indices(int wanted, int result) noexcept:
    return wanted & INDICES and not (wanted & VALUES and result == 0)


cdef inline c.fk_array *slot_of(int wanted, c.fk_call *call, int result) noexcept:
    cdef c.fk_extremum *goal = &call.reduce.extrema[result if wanted & BOTH_ENDS else 0]
    return &goal.indices if holds_indices(wanted, result) else &goal.values


cdef void aim_at(Reduction *r, int result, c.fk_array view) noexcept:
    cdef ptrdiff_t *strides = r.words + result * r.call.input.ndim
    cdef int axis, kept = 0
    for axis in range(r.call.input.ndim):
        strides[axis] = 0 if is_reduced(r, axis) else view.strides[kept]
        kept += r.keeps_dims or not is_reduced(r, axis)
    view.ndim, view.shape, view.strides = r.call.input.ndim, r.call.input.shape, strides
    slot_of(r.wanted, r.call, result)[0] = view


cdef inline make_result(Reduction *r, Visit visit, int result, cnp.ndarray a):
    """A new array, or None where the result is a NumPy scalar."""
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef bint indices = holds_indices(r.wanted, result)
    if r.ndim == 0 and not allocates(visit):
        slot_of(r.wanted, r.call, result)[0] = c.fk_array(
            <char *>&r.words[result], r.call.input.shape, &NO_STRIDES[0],
            8 if indices else r.call.input.itemsize, r.call.input.ndim,
            c.FK_INT64 if indices else r.call.input.dtype)
        return None
    cdef bint follows = not r.wanted & INDICES and r.ndim > 1 and not cnp.PyArray_IS_C_CONTIGUOUS(a)
    if follows:
        follow_layout(r, strides)
    cdef cnp.ndarray array = allocate(
        visit, INTP if indices else a.descr, r.ndim, r.shape, &strides[0] if follows else NULL)
    aim_at(r, result, view_of(array))
    return array


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline object scalar_of(int wanted, const c.fk_call *call, int result, cnp.dtype dtype):
    cdef const c.fk_array *slot = slot_of(wanted, <c.fk_call *>call, result)
    if not holds_indices(wanted, result):
        return PyArray_Scalar(slot.data, dtype, NULL)
    cdef int64_t index = (<int64_t *>slot.data)[0]
    return SMALL_INDICES[index] if index < 256 else new_intp_scalar(index)


cdef inline object scalars_of(int wanted, const c.fk_call *call, cnp.dtype dtype):
    first = scalar_of(wanted, call, 0, dtype)
    return (first, scalar_of(wanted, call, 1, dtype)) if has_two_results(wanted) else first


cdef int tell_of_nan(int wanted) except -1:
    if wanted & INDICES:
        raise ValueError("All-NaN slice encountered")
    warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=1)
    return 0


cdef inline int run_reduction(Reduction *r, Batch batch) except -1:
    if batch is not None:
        batch.statuses[batch.position] = c.FK_PENDING
    elif run(r.call, bytes_in(&r.call.input)) == c.FK_ALL_NAN:
        tell_of_nan(r.wanted)
    return 0


@cython.boundscheck(False)
@cython.wraparound(False)
cdef int finish_deferred(int wanted, Batch batch) except -1:
    """Makes the scalars, whose dtype stands in for them until now, and tells of slices that held
    only NaN."""
    cdef ptrdiff_t i
    for i in range(batch.count):
        if batch.statuses[i] == c.FK_ALL_NAN:
            batch.position = i
            tell_of_nan(wanted)
        if cnp.PyArray_DescrCheck(batch.results[i]):
            batch.results[i] = scalars_of(wanted, &batch.calls[i], <cnp.dtype>batch.results[i])
    return 0


cdef int check_index_type(Py_ssize_t length, dtype, str holder) except -1:
    if dtype.kind in "biu" and length - 1 > (1 if dtype.kind == "b" else np.iinfo(dtype).max):
        raise ValueError(f"{holder} has dtype {dtype}, which cannot hold every index of {length} "
                         f"items; that needs {np.min_scalar_type(-length)} or a wider integer")
    return 0


cdef reduce_into(Reduction *r, Batch batch, Visit visit, cnp.ndarray a, out):
    if not is_plain(out):
        return None
    cdef cnp.ndarray target = <cnp.ndarray>out
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    cdef c.fk_array view = snapshot_of(target, words)
    if not has_shape(&view, r.ndim, r.shape) or not cnp.PyArray_ISWRITEABLE(target):
        return None
    if may_overlap_itself(&view) or not (view.dtype < c.FK_UINT64 if r.wanted & INDICES
                                         else cnp.PyArray_EquivTypes(target.descr, a.descr)):
        return None
    cdef int bits = 1 if view.dtype == c.FK_BOOL else 8 * view.itemsize - (view.dtype < c.FK_UINT8)
    if r.wanted & INDICES and (r.length - 1) >> bits:
        check_index_type(r.length, target.descr, "out")
    PyArray_FailUnlessWriteable(target, b"output array")
    # In a batch, any of the calls can raise.
    cdef bint may_raise = (r.wanted & SKIP_NAN and r.wanted & INDICES
                           and (batch is not None or c.fk_is_float(r.call.input.dtype)))
    if may_raise or may_overlap(&view, &r.call.input):
        target = allocate(visit, target.descr, r.ndim, r.shape, NULL)
    aim_at(r, 0, view if target is out else view_of(target))
    run_reduction(r, batch)
    if target is not out and batch is not None:
        batch.copy_later(visit, out, target)
    elif target is not out:
        r.call.op, r.call.input, r.call.out = c.FK_COPY, view_of(target), view
        run(r.call, bytes_in(&view))
    return out


cdef object reduce_natively(int wanted, Batch batch, Visit visit, a, axis, out, keepdims):
    """The result, a tuple of two results, or None if the call is NumPy's to answer or refuse."""
    cdef Reduction r
    cdef c.fk_call frame
    cdef ptrdiff_t own_words[4 * c.FK_MAX_DIMS]
    if not is_plain(a) or not (keepdims is NO_VALUE or keepdims is False or keepdims is True):
        return None
    cdef int ndim = cnp.PyArray_NDIM(<cnp.ndarray>a)
    cdef ptrdiff_t *words = &own_words[0] if batch is None else lasting_words(batch, 4 * ndim + 2)
    cdef cnp.dtype dtype = (<cnp.ndarray>a).descr
    r.call = &frame if batch is None else &batch.calls[batch.position]
    r.words = words + 2 * ndim
    cdef c.fk_reduce_params *args = &r.call.reduce
    r.wanted, r.keeps_dims = wanted, keepdims is True
    r.call.op, r.call.input = c.FK_REDUCE, snapshot_of(<cnp.ndarray>a, words)
    if r.call.input.dtype == c.FK_BYTES or c.fk_is_complex(r.call.input.dtype):
        return None
    if wanted & MAGNITUDE and cnp.PyArray_TYPE(<cnp.ndarray>a) == cnp.NPY_DATETIME:
        return None
    if not read_axes(&r, axis) or not shape_result(&r):
        return None
    r.call.place = place_of(visit)
    args.skip_nan = wanted & SKIP_NAN != 0
    args.sync_for_nan = wanted & INDICES != 0
    args.n_extrema = 2 if wanted & BOTH_ENDS else 1
    args.extrema[0].kind = (c.FK_ABSMAX if wanted & MAGNITUDE
                             else c.FK_MIN if wanted & (MINIMUM | BOTH_ENDS) else c.FK_MAX)
    args.extrema[1].kind = c.FK_MAX
    args.extrema[0].values.data = args.extrema[0].indices.data = NULL
    args.extrema[1].values.data = args.extrema[1].indices.data = NULL
    if out is not None:
        return reduce_into(&r, batch, visit, <cnp.ndarray>a, out)
    if visit is not None and wanted & INDICES and r.length > INT32_MAX:
        check_index_type(r.length, visit.library.kept_dtype(INTP), "without jax_enable_x64, JAX")

    first = make_result(&r, visit, 0, <cnp.ndarray>a)
    second = make_result(&r, visit, 1, <cnp.ndarray>a) if has_two_results(wanted) else None
    # The scalars of another library's array are made at once, to be handed over with the rest.
    if first is None and batch is not None and visit is None:
        run_reduction(&r, batch)
        return dtype
    run_reduction(&r, None if first is None else batch)
    if first is None:
        return scalars_of(wanted, r.call, dtype)
    return first if second is None else (first, second)
