# In the bindings, a `dtype` is a NumPy dtype or an ExtensionDType, and a `code` is an fk_dtype.
cimport cython
cimport numpy as cnp

from fastkern._core.call cimport FK_BYTES, fk_dtype


@cython.final
cdef class ExtensionDType:
    cdef readonly str name
    cdef readonly Py_ssize_t itemsize
    cdef fk_dtype code


# The code of each of NumPy's built-in type numbers, which are below TYPE_NUMBERS.
cdef enum:
    TYPE_NUMBERS = 24
cdef const fk_dtype *codes_by_type_number

cdef fk_dtype code_of_user_dtype(cnp.dtype dtype) noexcept
cdef object dtype_of_code(fk_dtype code)
cpdef object as_dtype(value)
cdef object optional_numpy_dtype(dtype)
cdef cnp.dtype numpy_dtype(dtype)
cdef bint are_equivalent(first, second) except -1
cdef bint can_cast(source, target, cnp.NPY_CASTING casting) except -1


cdef inline fk_dtype code_in_any_byte_order(cnp.dtype dtype) noexcept:
    if 0 <= dtype.type_num < TYPE_NUMBERS:
        return codes_by_type_number[dtype.type_num]
    return code_of_user_dtype(dtype)


cdef inline fk_dtype code_of_numpy_dtype(cnp.dtype dtype) noexcept:
    return code_in_any_byte_order(dtype) if cnp.PyArray_ISNBO(dtype.byteorder) else FK_BYTES


cdef inline bint is_swapped(dtype) noexcept:
    return type(dtype) is not ExtensionDType and not cnp.PyArray_ISNBO((<cnp.dtype>dtype).byteorder)


cdef inline fk_dtype code_of(dtype) noexcept:
    if type(dtype) is ExtensionDType:
        return (<ExtensionDType>dtype).code
    return code_of_numpy_dtype(<cnp.dtype>dtype)


cdef inline Py_ssize_t itemsize_of(dtype) noexcept:
    if type(dtype) is ExtensionDType:
        return (<ExtensionDType>dtype).itemsize
    return (<cnp.dtype>dtype).itemsize
