cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_array
from fastkern._interop.context cimport InteropContext


cdef bint copy_into(InteropContext context, dst, src) except -1
cdef int write_first_items(InteropContext context, char *target, fk_array source,
                           ptrdiff_t count) except -1
cdef bint record_has_gaps(dtype) except -1
cdef int clear_gaps(InteropContext context, fk_array records, dtype) except -1
cdef object copy_by_numpy(dst, src, casting, where)
cdef const char *why_no_kernel(a, const char *otherwise) except NULL


cdef inline bint is_record_with_gaps(dtype) except -1:
    return (cnp.PyArray_DescrCheck(dtype) and cnp.PyDataType_HASFIELDS(<cnp.dtype>dtype)
            and record_has_gaps(dtype))
