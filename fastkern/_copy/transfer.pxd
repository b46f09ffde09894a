from libc.stddef cimport ptrdiff_t

from fastkern._core.arrays cimport ArrayView
from fastkern._core.call cimport fk_array
from fastkern._interop.context cimport InteropContext


cdef int download(InteropContext context, char *target, fk_array source, ptrdiff_t count) except -1
cdef int download_into(InteropContext context, target, ArrayView source, casting, where) except -1
cdef int copy_to_gpu(InteropContext context, ArrayView target, source, casting) except -1
cdef object copy_to_new_device_array(a)
