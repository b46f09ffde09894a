"""Turns copies into call frames. In each function, `visit` is None for NumPy arrays."""

from fastkern._ndarray cimport PyArray_FailUnlessWriteable, view_of
from fastkern._runtime cimport may_overlap_itself

cnp.import_array()


cdef bint has_gaps(dtype) except -1:
    """The gaps of a record can be another view's fields, which NumPy leaves as they are."""
    dtype = dtype.base
    if dtype.names is None:
        return False
    end = 0
    for name in dtype.names:
        field, offset = dtype.fields[name][:2]
        if offset != end or has_gaps(field):
            return True
        end += field.itemsize
    return end != dtype.itemsize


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
    cdef c.fk_array target = view_of(dst), source = view_of(src)
    if dst.descr is not src.descr and not cnp.PyArray_EquivTypes(dst.descr, src.descr):
        return False
    if cnp.PyDataType_HASFIELDS(dst.descr) and has_gaps(dst.descr):
        return False
    if not broadcast(&source, &target, strides):
        return False
    if not cnp.PyArray_ISONESEGMENT(dst):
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
    cdef c.fk_array source = view_of(a)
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
