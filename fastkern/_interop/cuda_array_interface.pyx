"""Reads __cuda_array_interface__, whose layout fields are those of NumPy's own interface."""

from libc.stdint cimport uintptr_t

from fastkern._interop.device_array cimport LEGACY_STREAM, find_gpu
from fastkern._core.ndarray cimport holds_bytes, spans_an_address_range

from types import SimpleNamespace

import numpy as np

cnp.import_array()


cdef cnp.ndarray describe(a, dict interface):
    layout = {name: interface[name] for name in ("shape", "typestr", "data")}
    layout |= {name: interface[name] for name in ("strides", "descr") if interface.get(name)}
    if type(layout["data"]) is not tuple or type(layout["data"][0]) is not int:
        raise ValueError("data is no address")
    if layout["data"][0] == 0 and 0 not in layout["shape"]:
        raise ValueError("it has items, but no data")
    layout["data"] = (<uintptr_t>layout["data"][0] or 1, bool(layout["data"][1]))
    array = np.asarray(SimpleNamespace(__array_interface__={**layout, "version": 3}, owner=a))
    if not holds_bytes(array) or not spans_an_address_range(array):
        raise ValueError("its items are objects, or its strides too large")
    return array


cdef cnp.ndarray borrow_by_interface(a, fk_device_stream *place):
    interface = a.__cuda_array_interface__
    if isinstance(interface, dict) and interface.get("mask") is not None:
        raise TypeError("fastkern cannot honour the mask of a CUDA array")
    cdef cnp.ndarray array
    try:
        array = describe(a, dict(interface))
        place.stream = <void *><uintptr_t>(interface.get("stream") or <int>LEGACY_STREAM)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise BufferError(f"the CUDA array interface is malformed: {error!r}") from error
    place.gpu = find_gpu(cnp.PyArray_DATA(array) if cnp.PyArray_SIZE(array) else NULL)
    return array
