from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_call
from fastkern._interop.context cimport Visit


cdef int check_uint64(const fk_call *call, const ptrdiff_t *shape, Visit visit, signs) except -1
cdef int plan_exact_sums(fk_call *call, const ptrdiff_t *shape, Visit visit, signs, double length,
                         bint has_own_matrix) except -1
