from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_dtype


cdef int read_choice(dict choices, str what, value) except -1
cdef ptrdiff_t read_length(str name, str what, value) except -1
cpdef int axis_position(axis, int ndim) except -1
cpdef list axes_and_lengths(lengths, axes, int ndim)
cpdef int check_signs_shape(shape, length, block) except -1
cpdef int norm_exponent_x2(norm, bint inverse) except -1
cpdef double norm_factor(int exponent_x2, double terms) noexcept
cdef object result_dtype(str name, source, dtype, int exponent_x2, scale, bint has_float_signs)
cdef fk_dtype working_code(fk_dtype source, fk_dtype result) noexcept
