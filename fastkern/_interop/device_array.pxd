cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_gpu_plugin, fk_device_stream


cdef enum:
    # As CUDA and DLPack both number it.
    LEGACY_STREAM = 1


cdef class DeviceArray:
    cdef cnp.ndarray layout  # the host array itself, if it is wrapped; see array_over otherwise
    cdef fk_device_stream place
    cdef const fk_gpu_plugin *plugin
    cdef int process
    cdef void *block  # GPU memory to release, or NULL
    cdef char *pinned  # host memory to unpin, or NULL
    cdef ptrdiff_t pinned_bytes
    cdef bint wraps_host, is_shared
    cdef object __weakref__


cdef DeviceArray new_device_array(fk_device_stream place, cnp.ndarray layout)
cdef int transfer(fk_device_stream place, void *to, const void *source, ptrdiff_t nbytes) except -1
cdef int order(fk_device_stream place, void *later) except -1
cdef int find_gpu(const void *address) except -1
