"""Copies between the host and a GPU. Each is one transfer; layouts change on either side."""

from fastkern._copy.frame cimport copy_by_numpy, copy_into, write_first_items
from fastkern._interop.device_array cimport LEGACY_STREAM, DeviceArray, find_gpu, new_device_array, transfer
from fastkern._core.call cimport fk_device_stream
from fastkern._core.ndarray cimport holds_bytes, new_array
from fastkern._core.runtime cimport record_idle_route
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE
from fastkern._interop.context cimport is_on_gpu, start_visit

import numpy as np

from fastkern._interop.containers import to_plain

cnp.import_array()

cdef const char *MOVED = b"the data was moved between the host and the GPU"


cdef inline ptrdiff_t *shape_of(cnp.ndarray a) noexcept:
    return <ptrdiff_t *>cnp.PyArray_DIMS(a)


cdef bint is_one_run_like(a, model) except -1:
    return (holds_bytes(a) and a.flags.c_contiguous and a.dtype == model.dtype
            and a.shape == model.shape and a.dtype.names is None)


cdef int download(Visit visit, char *target, cnp.ndarray source, ptrdiff_t count) except -1:
    """The first `count` items in C order."""
    cdef cnp.ndarray packed = source
    if count and not cnp.PyArray_IS_C_CONTIGUOUS(source):
        packed = visit.allocate_scratch(source.descr, 1, &count)
        write_first_items(visit, cnp.PyArray_BYTES(packed), source, count)
    transfer(visit.place, target, cnp.PyArray_DATA(packed), count * cnp.PyArray_ITEMSIZE(source))
    record_idle_route(True, MOVED)
    return 0


cdef int download_into(Visit visit, target, cnp.ndarray source, casting, where) except -1:
    cdef bint direct = where is True and is_one_run_like(target, source) and target.flags.writeable
    cdef cnp.ndarray host = target if direct else new_array(
        source.descr, cnp.PyArray_NDIM(source), shape_of(source), NULL)
    np.can_cast(source.descr, source.descr, casting)  # checks `casting`
    download(visit, cnp.PyArray_BYTES(host), source, cnp.PyArray_SIZE(source))
    if not direct:
        copy_by_numpy(target, host, casting, where)
    return 0


cdef cnp.ndarray packed_on_host(source, dtype, casting):
    """`source` in C order as `dtype`, by the rules of copyto."""
    if holds_bytes(source) and source.flags.c_contiguous and source.dtype == dtype:
        return source.view()  # whose shape no other thread can set
    packed = np.empty(np.shape(source), dtype)
    if not (holds_bytes(source) and copy_into(None, packed, source)):
        copy_by_numpy(packed, source, casting, True)
    return packed


cdef int copy_to_gpu(Visit visit, cnp.ndarray target, source, casting) except -1:
    cdef cnp.ndarray host
    np.can_cast(target.descr, target.descr, casting)  # checks `casting`
    if not visit.holds_on_gpu(source):
        host = packed_on_host(source, target.descr, casting)
        source = target if is_one_run_like(target, host) else visit.allocate_scratch(
            host.descr, cnp.PyArray_NDIM(host), shape_of(host))
        transfer(visit.place, cnp.PyArray_DATA(source), cnp.PyArray_DATA(host), host.nbytes)
        record_idle_route(True, MOVED)
    if source is target or copy_into(visit, target, source):
        return 0
    if source.dtype != target.dtype:
        raise TypeError(f"no GPU kernel converts {source.dtype} to {target.dtype} while copying")
    raise ValueError(f"cannot copy shape {source.shape} into shape {(<object>target).shape} on a "
                     "GPU: it does not broadcast, or the destination's items overlap or have gaps")


def to_device(a):
    """Copy an array to the current GPU.

    Parameters
    ----------
    a : array_like
        On the host or on a GPU, of any dtype that holds no objects. One on a GPU is copied there.

    Returns
    -------
    DeviceArray
        In C order.

    Raises
    ------
    RuntimeError
        If there is no usable GPU, with the reason.

    Examples
    --------
    >>> if fk.info().gpus:
    ...     assert fk.argmax(fk.to_device([3, 9, 4])).to_numpy() == 1
    """
    cdef Visit visit = start_visit(a, None)
    cdef cnp.ndarray source = (to_plain(a, "to_device", "a") if visit is None
                               else visit.borrow(a, DIFFERENTIABLE))
    if not holds_bytes(source):
        raise TypeError(f"to_device cannot copy {source.dtype}, whose items point elsewhere")
    cdef fk_device_stream place = fk_device_stream(
        visit.place.gpu if is_on_gpu(visit) else find_gpu(NULL), <void *>LEGACY_STREAM)
    cdef DeviceArray array = new_device_array(place, np.empty_like(source, order="C", subok=False))
    if visit is None:
        visit = start_visit(array, None)
    copy_to_gpu(visit, visit.borrow(array, DIFFERENTIABLE), source, "no")
    visit.finish(None)
    return array
