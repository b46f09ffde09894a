from fastkern._core.arrays cimport ArrayView
from fastkern._core.call cimport fk_device_stream


cdef ArrayView from_cuda_array_interface(a, fk_device_stream *place)
