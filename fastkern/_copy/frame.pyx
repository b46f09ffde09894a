"""Runs copies and casts into existing memory, at once. `context` is None for NumPy arrays."""

from fastkern._core.arrays cimport (
    ArrayView, arrays_may_overlap, as_ndarray, as_raw_items, check_writable, dense_strides,
    dtype_of, is_contiguous, is_plain, is_trivially_copyable, snapshot)
from fastkern._core.dtypes cimport are_equivalent, can_cast
from fastkern._core.runtime cimport may_overlap_itself, run_frame
from fastkern._driver.driver cimport fill_with_zeros, run_copy, start_copy
from fastkern._interop.context cimport tensor_as_array
from fastkern._interop.frameworks cimport why_not_plain

import numpy as np

from fastkern._copy.records import find_gaps, has_gaps
from fastkern._core.float_errors import report_cast_overflow, report_invalid_cast

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    int PyArray_CastingConverter(casting, cnp.NPY_CASTING *converted) except 0


# It is bound now, because a program may replace NumPy's functions by fastkern's.
cdef object numpy_copyto = np.copyto
cdef tuple CONVERTED_TO_COPIES = (int, float, complex, str, bytes, list, tuple, np.number, np.bool_)


cdef bint record_has_gaps(dtype) except -1:
    return has_gaps(dtype)


cdef int clear_gaps(InteropContext context, fk_array records, dtype) except -1:
    cdef fk_array gap = records
    for start, end in find_gaps(dtype):
        gap.data, gap.itemsize = records.data + <ptrdiff_t>start, end - start
        fill_with_zeros(context, gap)
    return 0


cdef const char *why_no_kernel(a, const char *otherwise) except NULL:
    if not is_plain(a) and type(a) is not ArrayView:
        return why_not_plain(a)
    if not is_trivially_copyable(a):
        return b"items that point to other memory cannot be copied as bytes"
    return otherwise


cdef bint may_share_memory(value, cnp.ndarray dst) except -1:
    """`value` is anything that NumPy's copyto would take."""
    if cnp.PyArray_Check(value):
        return arrays_may_overlap(value, dst)
    return not (isinstance(value, CONVERTED_TO_COPIES) or hasattr(value, "__array_function__"))


cdef object copy_by_numpy(dst, src, casting, where):
    """NumPy's copyto, through a temporary where that could read what it has just written, or could
    fail halfway on text or an object that is no number."""
    if (type(dst) is ArrayView and type(src) is ArrayView and type(dst.dtype) is ExtensionDType
            and dst.dtype is src.dtype):
        dst, src = as_raw_items(dst), as_raw_items(src)
    dst, src = as_ndarray(dst), as_ndarray(src)
    cdef dict options = {} if where is True else {"where": tensor_as_array(where)}
    cdef dict all_options = options if casting == "same_kind" else {**options, "casting": casting}
    cdef bint may_fail = casting == "unsafe" and not (
        cnp.PyArray_Check(src) and src.dtype.kind in "biufc")
    if not (cnp.PyArray_Check(dst) and dst.flags.writeable and (
            may_fail or may_share_memory(src, dst) or may_share_memory(where, dst))):
        return numpy_copyto(dst, src, **all_options)
    staged = np.empty_like(dst)
    numpy_copyto(staged, src, **all_options)
    return numpy_copyto(dst, staged, where=np.array(options.get("where", True), bool))


cdef bint broadcast(fk_array *src, const fk_array *dst, ptrdiff_t *strides) noexcept:
    """Gives `src` the shape of `dst`. False if it does not broadcast to that."""
    cdef int axis, extra = src.ndim - dst.ndim
    for axis in range(extra):
        if src.shape[axis] != 1:
            return False
    for axis in range(dst.ndim):
        if axis + extra < 0 or src.shape[axis + extra] == 1:
            strides[axis] = 0
        elif src.shape[axis + extra] == dst.shape[axis]:
            strides[axis] = src.strides[axis + extra]
        else:
            return False
    src.ndim, src.shape, src.strides = dst.ndim, dst.shape, strides
    return True


cdef void keep_last_writes(fk_array *dst, fk_array *src, ptrdiff_t *shape) noexcept:
    """Along a destination's zero stride, only the last item survives."""
    cdef int axis
    for axis in range(dst.ndim):
        shape[axis] = dst.shape[axis]
        if dst.strides[axis] == 0 and shape[axis] > 1:
            src.data += (shape[axis] - 1) * src.strides[axis]
            shape[axis] = 1
    dst.shape = src.shape = shape


cdef cnp.NPY_CASTING read_casting(casting) except *:
    cdef cnp.NPY_CASTING converted = cnp.NPY_SAME_KIND_CASTING
    PyArray_CastingConverter(casting, &converted)
    return converted


cdef int check_casting(source, target, casting) except -1:
    """Raises NumPy's error if `casting` forbids the cast between these dtypes."""
    if not can_cast(source, target, read_casting(casting)):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} "
                        f"according to the rule {casting!r}")
    return 0


cdef int report_out_of_range(const c.fk_call *frame) except -1:
    """For a cast that returned FK_OVERFLOW."""
    if c.fk_is_integer(frame.outputs[0].dtype):
        report_invalid_cast()
    else:
        report_cast_overflow()
    return 0


cdef bint copy_into(InteropContext context, dst, src, cnp.NPY_CASTING casting) except -1:
    """Both are trivially copyable. Returns False, with nothing done, if no kernel takes them or if
    `casting` forbids the cast."""
    cdef ptrdiff_t shape[c.FK_MAX_DIMS]
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef ptrdiff_t words[2][2 * c.FK_MAX_DIMS]
    cdef c.fk_call frame
    cdef fk_array target = snapshot(dst, words[0]), source = snapshot(src, words[1])
    cdef bint is_dense = is_contiguous(dst, False) or is_contiguous(dst, True)
    dtype, source_dtype = dtype_of(dst), dtype_of(src)
    cdef bint casts = dtype is not source_dtype and (
        target.dtype != source.dtype or not are_equivalent(dtype, source_dtype))
    if casts and not (has_cast_kernel(context, dtype, source_dtype)
                      and can_cast(source_dtype, dtype, casting)):
        return False
    if is_record_with_gaps(dtype) or not broadcast(&source, &target, strides):
        return False
    if not is_dense:
        keep_last_writes(&target, &source, shape)
        if may_overlap_itself(&target):
            return False
    check_writable(dst, b"assignment destination")
    start_copy(&frame, context, target, source)
    if casts:
        make_cast(&frame, dtype, source_dtype, False)
    if run_frame(&frame) == c.FK_OVERFLOW:
        report_out_of_range(&frame)
    return True


cdef int write_first_items(InteropContext context, char *target, fk_array source,
                           ptrdiff_t count) except -1:
    """Copies the first `count` items in C order. Those are whole rows, and then part of the next
    row, which is cut up in the same way."""
    cdef ptrdiff_t shape[c.FK_MAX_DIMS]
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef ptrdiff_t bytes_left = count * source.itemsize
    cdef int axis
    for axis in range(source.ndim):
        shape[axis] = source.shape[axis]
    dense_strides(strides, source.ndim, shape, source.itemsize, False)
    source.shape = shape
    cdef fk_array part = source
    part.data, part.strides = target, strides
    axis = 0
    while bytes_left:
        shape[axis] = bytes_left // strides[axis]
        run_copy(context, part, source)
        bytes_left -= shape[axis] * strides[axis]
        part.data += shape[axis] * strides[axis]
        source.data += shape[axis] * source.strides[axis]
        shape[axis] = 1
        axis += 1
    return 0
