cimport cython
from libc.stddef cimport ptrdiff_t

from fastkern._core.arrays cimport ArrayView
from fastkern._core.call cimport fk_device_stream, fk_gpu_plugin


@cython.final
cdef class GpuMemory:
    cdef fk_device_stream place
    cdef const fk_gpu_plugin *plugin
    cdef long process
    cdef void *block  # GPU memory to release, or NULL
    cdef char *pinned  # host memory to unpin, or NULL
    cdef ptrdiff_t pinned_bytes
    cdef object host_array  # the array that is wrapped, or None
    cdef bint was_exported


cdef class DeviceArray:
    cdef GpuMemory memory
    cdef ArrayView layout  # None if the array wraps one on the host
    cdef object __weakref__

    cdef ArrayView view(self)


cdef DeviceArray new_device_array(fk_device_stream place, ArrayView layout)
