cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._core.ndarray cimport bytes_in
from fastkern._core.runtime cimport run
from fastkern._interop.context cimport Visit, place_of


cdef inline int run_copy(Visit visit, c.fk_array dst, c.fk_array src) except -1:
    cdef c.fk_call call
    call.op, call.place = c.FK_COPY, place_of(visit)
    call.out, call.input = dst, src
    return run(&call, bytes_in(&dst))


cdef bint copy_into(Visit visit, cnp.ndarray dst, cnp.ndarray src) except -1
cdef int write_first_items(Visit visit, char *target, cnp.ndarray a, ptrdiff_t count) except -1
cdef bint has_gaps(dtype) except -1
cdef int clear_gaps(Visit visit, c.fk_array records, dtype) except -1
cdef bint arrays_may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept
cdef object copy_by_numpy(dst, src, casting, where)
