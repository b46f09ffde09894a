cimport cython

from fastkern._quantize.params cimport fk_code_type, fk_scale_rule, fk_scale_type


@cython.final
cdef class Format:
    cdef readonly str name
    cdef readonly object default_block, codes_dtype, scales_dtype
    cdef readonly int items_per_byte
    cdef fk_code_type code_type
    cdef fk_scale_type scale_type


@cython.final
cdef class Encoding:
    cdef readonly Format format
    cdef readonly object block, rotate
    cdef readonly bint swizzle
    cdef fk_scale_rule scale_rule

    cpdef object block_for(self, length)
    cpdef tuple codes_shape(self, shape)
    cpdef tuple scales_shape(self, shape)
    cpdef tuple check_parts(self, codes, scales)


cpdef Encoding read_encoding(str name, format, block, rotate, signs, matrix, scale_rule,
                             global_scale, swizzle)
cpdef Encoding encoding_of(q)
cdef int check_values(str name, dtype, int ndim) except -1
