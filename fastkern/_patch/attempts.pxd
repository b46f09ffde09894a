cimport cython


@cython.final
cdef class Declined:
    cdef readonly str reason
    cdef readonly int number  # its place in DECLINED
