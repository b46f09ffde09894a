from fastkern._driver.driver cimport Batch
from fastkern._interop.context cimport Visit


# Flags that say what a reduction looks for, and what it returns.
cdef enum:
    MAXIMUM = 0
    MINIMUM = 1
    MAGNITUDE = 2
    BOTH_ENDS = 4
    VALUES = 8
    INDICES = 16
    SKIP_NAN = 32


cdef inline bint has_two_results(int wanted) noexcept:
    return wanted & BOTH_ENDS != 0 or wanted & (VALUES | INDICES) == VALUES | INDICES


cdef object reduce_natively(int wanted, Batch batch, Visit visit, a, axis, out, keepdims)
cdef int finish_deferred(int wanted, Batch batch) except -1
cdef int check_index_type(Py_ssize_t length, dtype, str holder) except -1
