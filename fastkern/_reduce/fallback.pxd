cdef str name_of(int wanted)
cdef object reduce_by_numpy(int wanted, a, axis, out, keepdims, initial, where)
cdef int refuse_on_gpu(int wanted, a, axis, out, keepdims) except -1
