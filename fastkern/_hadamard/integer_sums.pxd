from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_call
from fastkern._interop.context cimport InteropContext


cdef int check_uint64(const fk_call *frame, const ptrdiff_t *shape, InteropContext context,
                      signs) except -1
cdef int plan_exact_sums(fk_call *frame, const ptrdiff_t *shape, InteropContext context, signs,
                         double length, bint has_own_matrix) except -1
cdef bint items_fit(const fk_call *frame, InteropContext context) except -1
