from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._core.call cimport fk_dtype


cdef int read_choice(dict choices, str what, value) except -1
cdef ptrdiff_t read_length(str name, str what, value) except -1
cdef int refuse_axis(axis, int ndim) except -1
cpdef list axes_and_lengths(lengths, axes, int ndim)
cpdef int check_signs_shape(shape, length, block, str block_name=*) except -1
cpdef int norm_exponent_x2(norm, bint inverse) except -1
cpdef double norm_factor(int exponent_x2, double terms) noexcept
cdef object result_dtype(str name, source, dtype, int exponent_x2, scale, bint has_float_signs)


cdef inline int read_axis(axis, int ndim) except -1:
    cdef int overflow = 0
    cdef long position = PyLong_AsLongAndOverflow(axis, &overflow)
    if overflow or not -ndim <= position < ndim:
        return refuse_axis(axis, ndim)
    return position + ndim if position < 0 else position


cdef inline fk_dtype working_code(fk_dtype source, fk_dtype result) noexcept:
    """The type that the butterflies compute in. The parts of a complex item are two such values."""
    if c.fk_is_integer(result):
        return result
    if c.fk_part_dtype(source) == c.FK_FLOAT64 or c.fk_part_dtype(result) == c.FK_FLOAT64:
        return c.FK_FLOAT64
    return c.FK_FLOAT32
