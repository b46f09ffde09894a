"""Turns copies into call frames. In each function, `visit` is None for NumPy arrays."""

from fastkern._interop.device_array cimport transfer
from fastkern._core.ndarray cimport PyArray_FailUnlessWriteable, is_stand_in, snapshot_of, view_of
from fastkern._core.runtime cimport may_overlap, may_overlap_itself, refuse_stand_in
from fastkern._interop.context cimport is_on_gpu, tensor_as_array

import numpy as np

cnp.import_array()

# Bound now, because a program may replace NumPy's functions by fastkern's.
cdef object numpy_copyto = np.copyto
cdef tuple CONVERTED_TO_COPIES = (int, float, complex, str, bytes, list, tuple, np.number, np.bool_)
cdef ptrdiff_t NO_STRIDES[c.FK_MAX_DIMS]


cdef bint has_gaps(dtype) except -1:
    """Whether a record has bytes outside its fields. They can be fields that a view dropped."""
    dtype = dtype.base
    if dtype.names is None or dtype.kind != "V":
        return False
    end = 0
    for name in dtype.names:
        field, offset = dtype.fields[name][:2]
        if offset != end or has_gaps(field):
            return True
        end += field.itemsize
    return end != dtype.itemsize


cdef object bytes_in_fields(dtype):
    """For each byte of an item, whether some field holds it."""
    if not has_gaps(dtype):
        return np.ones(dtype.itemsize, bool)
    if dtype.subdtype is not None:
        return np.resize(bytes_in_fields(dtype.base), dtype.itemsize)
    is_held = np.zeros(dtype.itemsize, bool)
    for name in dtype.names:
        field, offset = dtype.fields[name][:2]
        is_held[offset:offset + field.itemsize] |= bytes_in_fields(field)
    return is_held


cdef int clear_gaps(Visit visit, c.fk_array records, dtype) except -1:
    cdef cnp.ndarray on_host = np.zeros(dtype.itemsize, np.uint8), zeros = on_host
    if is_on_gpu(visit):
        zeros = visit.allocate_scratch(on_host.descr, 1, &records.itemsize)
        transfer(visit.place, cnp.PyArray_DATA(zeros), cnp.PyArray_DATA(on_host), records.itemsize)
    cdef c.fk_array gap = records, source = records
    source.data, source.strides = cnp.PyArray_BYTES(zeros), NO_STRIDES
    edges = np.flatnonzero(np.diff(bytes_in_fields(dtype), prepend=True, append=True))
    for start, end in edges.reshape(-1, 2).tolist():
        gap.data = records.data + <ptrdiff_t>start
        gap.itemsize = source.itemsize = end - start
        run_copy(visit, gap, source)
    return 0


cdef bint arrays_may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    cdef c.fk_array first = view_of(a), second = view_of(b)
    return may_overlap(&first, &second)


cdef bint may_share_memory(value, cnp.ndarray dst) except -1:
    """`value` is anything that NumPy's copyto would take."""
    if cnp.PyArray_Check(value):
        return arrays_may_overlap(value, dst)
    return not (isinstance(value, CONVERTED_TO_COPIES) or hasattr(value, "__array_function__"))


cdef object copy_by_numpy(dst, src, casting, where):
    """NumPy's copyto, through a temporary where that could read what it has just written, or could
    fail halfway on text or an object that is no number."""
    if is_stand_in(dst) != is_stand_in(src):
        refuse_stand_in()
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


cdef bint broadcast(c.fk_array *src, const c.fk_array *dst, ptrdiff_t *strides) noexcept:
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


cdef void keep_last_writes(c.fk_array *dst, c.fk_array *src, ptrdiff_t *shape) noexcept:
    """Along a destination's zero stride, only the last item survives."""
    cdef int axis
    for axis in range(dst.ndim):
        shape[axis] = dst.shape[axis]
        if dst.strides[axis] == 0 and shape[axis] > 1:
            src.data += (shape[axis] - 1) * src.strides[axis]
            shape[axis] = 1
    dst.shape = src.shape = shape


cdef bint copy_into(Visit visit, cnp.ndarray dst, cnp.ndarray src) except -1:
    """False, with nothing done, if the copy is NumPy's to make or to refuse."""
    cdef ptrdiff_t shape[c.FK_MAX_DIMS]
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef ptrdiff_t words[2][2 * c.FK_MAX_DIMS]
    cdef c.fk_array target = snapshot_of(dst, words[0]), source = snapshot_of(src, words[1])
    cdef bint is_packed = cnp.PyArray_ISONESEGMENT(dst)
    if dst.descr is not src.descr and not cnp.PyArray_EquivTypes(dst.descr, src.descr):
        return False
    if cnp.PyDataType_HASFIELDS(dst.descr) and has_gaps(dst.descr):
        return False
    if not broadcast(&source, &target, strides):
        return False
    if not is_packed:
        keep_last_writes(&target, &source, shape)
        if may_overlap_itself(&target):
            return False
    PyArray_FailUnlessWriteable(dst, b"assignment destination")
    run_copy(visit, target, source)
    return True


cdef int write_first_items(Visit visit, char *target, cnp.ndarray a, ptrdiff_t count) except -1:
    """The first `count` items in C order are a few boxes: whole rows, then part of the next one."""
    cdef ptrdiff_t shape[c.FK_MAX_DIMS]
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    cdef c.fk_array source = snapshot_of(a, words)
    cdef ptrdiff_t step = source.itemsize, left = count * source.itemsize
    cdef int axis
    for axis in reversed(range(source.ndim)):
        shape[axis], strides[axis] = source.shape[axis], step
        step *= shape[axis]
    source.shape = shape
    cdef c.fk_array box = source
    box.data, box.strides = target, strides
    axis = 0
    while left:
        shape[axis] = left // strides[axis]
        run_copy(visit, box, source)
        left -= shape[axis] * strides[axis]
        box.data += shape[axis] * strides[axis]
        source.data += shape[axis] * source.strides[axis]
        shape[axis] = 1
        axis += 1
    return 0
