"""Runs copies into existing memory, at once. `context` is None for NumPy arrays."""

from fastkern._core cimport call as c
from fastkern._core.arrays cimport (
    ArrayView, arrays_may_overlap, as_ndarray, as_raw_items, check_writable, dense_strides,
    describe, dtype_of, is_contiguous, is_plain, is_trivially_copyable, snapshot)
from fastkern._core.dtypes cimport ExtensionDType, are_equivalent
from fastkern._core.runtime cimport may_overlap_itself
from fastkern._driver.driver cimport run_copy
from fastkern._interop.context cimport is_on_gpu, tensor_as_array
from fastkern._interop.frameworks cimport why_not_plain
from fastkern._interop.streams cimport memcpy_and_sync

import numpy as np

from fastkern._copy.records import find_gaps, has_gaps

cnp.import_array()

# It is bound now, because a program may replace NumPy's functions by fastkern's.
cdef object numpy_copyto = np.copyto
cdef tuple CONVERTED_TO_COPIES = (int, float, complex, str, bytes, list, tuple, np.number, np.bool_)
cdef ptrdiff_t ZERO_STRIDES[c.FK_MAX_DIMS]


cdef bint record_has_gaps(dtype) except -1:
    return has_gaps(dtype)


cdef int clear_gaps(InteropContext context, fk_array records, dtype) except -1:
    zeros = np.zeros(records.itemsize, np.uint8)
    cdef fk_array gap = records, source = records
    source.data, source.strides = describe(zeros).data, ZERO_STRIDES
    if is_on_gpu(context):
        source.data = context.allocate_scratch(zeros.dtype, 1, &records.itemsize).array.data
        memcpy_and_sync(context.place, source.data, describe(zeros).data, records.itemsize)
    for start, end in find_gaps(dtype):
        gap.data = records.data + <ptrdiff_t>start
        gap.itemsize = source.itemsize = end - start
        run_copy(context, gap, source)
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


cdef bint copy_into(InteropContext context, dst, src) except -1:
    """Both are trivially copyable. Returns False, with nothing done, if no kernel takes them."""
    cdef ptrdiff_t shape[c.FK_MAX_DIMS]
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef ptrdiff_t words[2][2 * c.FK_MAX_DIMS]
    cdef fk_array target = snapshot(dst, words[0]), source = snapshot(src, words[1])
    cdef bint is_dense = is_contiguous(dst, False) or is_contiguous(dst, True)
    dtype = dtype_of(dst)
    if dtype is not dtype_of(src) and not are_equivalent(dtype, dtype_of(src)):
        return False
    if is_record_with_gaps(dtype) or not broadcast(&source, &target, strides):
        return False
    if not is_dense:
        keep_last_writes(&target, &source, shape)
        if may_overlap_itself(&target):
            return False
    check_writable(dst, b"assignment destination")
    run_copy(context, target, source)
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
