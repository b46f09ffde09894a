from fastkern._driver.driver cimport Op


cdef bint are_independent(Op op, tuple arrays, tuple outs, tuple shared) except -1
