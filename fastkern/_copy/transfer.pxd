cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._interop.context cimport Visit


cdef int download(Visit visit, char *target, cnp.ndarray source, ptrdiff_t count) except -1
cdef int download_into(Visit visit, target, cnp.ndarray source, casting, where) except -1
cdef int copy_to_gpu(Visit visit, cnp.ndarray target, source, casting) except -1
