"""Imports arrays through __cuda_array_interface__, whose fields are those of NumPy's interface."""

cimport numpy as cnp
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t

from fastkern._core.arrays cimport is_trivially_copyable, new_view, strides_are_bounded
from fastkern._core.call cimport FK_MAX_DIMS, fk_array_size
from fastkern._interop.streams cimport LEGACY_STREAM, device_of

from operator import index
from types import SimpleNamespace

import numpy as np

cnp.import_array()


cdef object read_dtype(dict interface):
    """NumPy parses it, from the interface of an empty array."""
    empty = {"shape": (0,), "typestr": interface["typestr"], "data": (1, True), "version": 3}
    if interface.get("descr"):
        empty["descr"] = interface["descr"]
    array = np.asarray(SimpleNamespace(__array_interface__=empty))
    if not is_trivially_copyable(array) or array.ndim != 1:
        raise ValueError("its items are objects or arrays")
    return array.dtype


cdef int read_integers(ptrdiff_t *integers, values) except -1:
    """Returns their number."""
    if not isinstance(values, tuple) or len(values) > FK_MAX_DIMS:
        raise ValueError(f"its shape and strides are not tuples of at most {FK_MAX_DIMS} integers")
    for axis, value in enumerate(values):
        integers[<int>axis] = index(value)
    return len(values)


cdef ArrayView read_view(dict interface):
    cdef ptrdiff_t shape[FK_MAX_DIMS]
    cdef ptrdiff_t strides[FK_MAX_DIMS]
    cdef int ndim = read_integers(shape, interface["shape"])
    cdef bint has_strides = bool(interface.get("strides"))
    if has_strides and read_integers(strides, interface["strides"]) != ndim:
        raise ValueError("its shape and strides differ in length")
    data = interface["data"]
    if type(data) is not tuple or type(data[0]) is not int:
        raise ValueError("data is no address")
    cdef ArrayView view = new_view(<void *><uintptr_t>data[0], read_dtype(interface), ndim, shape,
                                   &strides[0] if has_strides else NULL)
    if data[0] == 0 and fk_array_size(&view.array):
        raise ValueError("it has items, but no data")
    if not strides_are_bounded(&view.array):
        raise ValueError("its strides are too large")
    view.is_writable = not data[1]
    return view


cdef ArrayView from_cuda_array_interface(a, fk_device_stream *place):
    interface = a.__cuda_array_interface__
    if isinstance(interface, dict) and interface.get("mask") is not None:
        raise TypeError("fastkern cannot honour the mask of a CUDA array")
    cdef ArrayView view
    try:
        view = read_view(dict(interface))
        place.stream = <void *><uintptr_t>(interface.get("stream") or <int>LEGACY_STREAM)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise BufferError(f"the CUDA array interface is malformed: {error!r}") from error
    view.owner = a
    place.gpu = device_of(view.array.data if fk_array_size(&view.array) else NULL)
    return view
