cdef bint are_independent(tuple arrays, tuple outs, tuple shared) except -1
