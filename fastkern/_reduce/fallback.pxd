# In each function, `op` is a Reduction.
cdef object reduce_by_numpy(op, a, axis, out, keepdims, initial, where, bint skipna)
cdef int check_arguments(op, shape, axis, keepdims) except -1
cdef int check_index_type(Py_ssize_t length, dtype, str holder) except -1
cdef int check_signed_indices(dtype) except -1
cdef int check_out_tuple(out) except -1
