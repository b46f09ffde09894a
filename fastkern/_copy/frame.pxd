cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._core.call cimport fk_array
from fastkern._core.dtypes cimport ExtensionDType, code_in_any_byte_order, is_swapped
from fastkern._interop.context cimport InteropContext, is_on_gpu


cdef bint copy_into(InteropContext context, dst, src, cnp.NPY_CASTING casting) except -1
cdef cnp.NPY_CASTING read_casting(casting) except *
cdef int check_casting(source, target, casting) except -1
cdef int report_out_of_range(const c.fk_call *frame) except -1
cdef int write_first_items(InteropContext context, char *target, fk_array source,
                           ptrdiff_t count) except -1
cdef bint record_has_gaps(dtype) except -1
cdef int clear_gaps(InteropContext context, fk_array records, dtype) except -1
cdef object copy_by_numpy(dst, src, casting, where)
cdef const char *why_no_kernel(a, const char *otherwise) except NULL


cdef inline bint is_record_with_gaps(dtype) except -1:
    return (type(dtype) is not ExtensionDType and cnp.PyDataType_HASFIELDS(<cnp.dtype>dtype)
            and record_has_gaps(dtype))


cdef inline c.fk_dtype cast_code(dtype) noexcept:
    if type(dtype) is ExtensionDType:
        return (<ExtensionDType>dtype).code
    return code_in_any_byte_order(<cnp.dtype>dtype)


cdef inline bint has_cast_kernel(InteropContext context, target, source) noexcept:
    cdef c.fk_dtype dst = cast_code(target), src = cast_code(source)
    if is_on_gpu(context) and (is_swapped(target) or is_swapped(source)):
        return False
    if c.fk_is_complex(dst):
        return c.fk_is_complex(src)
    return c.fk_is_real(dst) and c.fk_is_real(src)


cdef inline void make_cast(c.fk_call *frame, target, source, bint saturates) noexcept:
    """Turns the frame of a plain copy into that of a cast between these dtypes."""
    frame.inputs[0].dtype, frame.outputs[0].dtype = cast_code(source), cast_code(target)
    frame.params.copy = c.fk_copy_params(
        True, saturates, is_swapped(source) and frame.inputs[0].itemsize > 1,
        is_swapped(target) and frame.outputs[0].itemsize > 1)
