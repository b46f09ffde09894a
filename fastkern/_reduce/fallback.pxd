cimport numpy as cnp
from libc.stdint cimport INT32_MAX

from fastkern._interop.context cimport InteropContext

# In each function, `op` is a Reduction.
cdef object reduce_by_numpy(op, a, axis, out, keepdims, initial, where, bint skipna)
cdef int check_arguments(op, shape, axis, keepdims) except -1
cdef int check_index_type(Py_ssize_t length, dtype, str holder) except -1
cdef int check_signed_indices(dtype) except -1
cdef int check_out_tuple(out) except -1


cdef inline int check_framework_indices(InteropContext context, Py_ssize_t length) except -1:
    """Refuses a length whose indices the caller's framework would narrow."""
    if context is None or length <= INT32_MAX:
        return 0
    dtype = context.kept_dtype(cnp.PyArray_DescrFromType(cnp.NPY_INTP))
    return check_index_type(length, dtype, "without jax_enable_x64, JAX")
