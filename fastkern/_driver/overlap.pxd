cdef bint are_independent(tuple arrays, tuple outs, dict kwargs) except -1
