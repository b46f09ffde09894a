from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_device_stream


cdef enum:
    # CUDA's legacy default stream has this number in both CUDA and DLPack.
    LEGACY_STREAM = 1

cdef int device_of(const void *address) except -1
cdef int memcpy_and_sync(fk_device_stream place, void *dst, const void *src,
                         ptrdiff_t nbytes) except -1
cdef int stream_sync(fk_device_stream place) except -1
cdef int stream_wait(fk_device_stream place, void *waiting_stream) except -1
cdef bint is_capturing(fk_device_stream place) except -1
cdef int keep_alive_until_done(fk_device_stream place, objects) except -1
cdef int keep_alive_until_capture_ends(memory) except -1
cdef int release_completed(fk_device_stream place) except -1
