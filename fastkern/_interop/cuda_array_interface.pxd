cimport numpy as cnp

from fastkern._core.call cimport fk_device_stream


cdef cnp.ndarray borrow_by_interface(a, fk_device_stream *place)
