"""Checks the arguments of top_k, and turns them into a call frame."""

cimport cython
cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._core.arrays cimport accept_swapped_items, describe, dtype_of, is_array
from fastkern._core.runtime cimport record_numpy_route
from fastkern._driver.driver cimport Call, describe_operand, start_frame, submit, take_words
from fastkern._interop.context cimport InteropContext, allocate
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE
from fastkern._reduce.fallback cimport check_framework_indices
from fastkern._reduce.frame cimport FK_MAX, FK_MIN, fk_reduce_kind

import math
import operator

import numpy as np

from fastkern._driver.specs import InputAxis, ResultSpec
from fastkern._interop.containers import to_plain, with_attributes_of
from fastkern._reduce import ValuesAndIndices
from fastkern._top_k import primitive
from fastkern._top_k.dask import top_k_lazily
from fastkern._top_k.fallback import top_k_by_sorting

cnp.import_array()


cdef extern from "fastkern.h" nogil:
    const c.fk_op FK_TOP_K

    ctypedef struct fk_top_k_params:
        int axis
        bint is_flat, is_swapped
        fk_reduce_kind kind


cdef object new_tuple = tuple.__new__
cdef cnp.dtype INTP = np.dtype(np.intp)
cdef ptrdiff_t ONE = 1

cdef enum:
    FLAT = -1


# The arguments, once they have been checked.
cdef struct Request:
    ptrdiff_t k
    int axis  # from 0, or FLAT
    bint is_largest


cdef Request read_request(const Arguments *given, int ndim) except *:
    """The checks are NumPy's, in its order."""
    cdef Request request
    k, axis, mode = <object>given.k, <object>given.axis, <object>given.mode
    if type(k) is not int and not hasattr(k, "__index__") and not (isinstance(k, float) and k < 0):
        raise TypeError(f"k must be an integer, not {type(k).__name__}")
    if k < 0:
        raise ValueError(f"k(={k}) provided must be a non-negative integer.")
    request.is_largest = mode == "largest"
    if not request.is_largest and mode != "smallest":
        raise ValueError(f'mode(="{mode}") must be either "largest" or "smallest".')
    request.axis = FLAT
    if axis is not None:
        axis = axis if type(axis) is int else operator.index(axis)
        if not -ndim <= axis < ndim:
            raise np.exceptions.AxisError(axis, ndim)
        request.axis = axis % ndim
    k = k if type(k) is int else operator.index(k)
    if k >> 62:
        raise ValueError(f"k(={k}) is more than the length of any axis")
    request.k = k
    return request


cdef int check_length(ptrdiff_t k, length) except -1:
    if k > length:
        raise ValueError(f"k(={k}) is more than the {length} items that there are to choose from")
    return 0


cdef Request check_request(const Arguments *given, tuple shape) except *:
    cdef Request request = read_request(given, len(shape))
    check_length(request.k, math.prod(shape) if request.axis == FLAT else shape[request.axis])
    return request


cdef object new_result(Call *call, InteropContext context, int output, dtype, ptrdiff_t *shape,
                       bint is_flat):
    """`shape` is that of the frame's outputs. A flat result has only the last axis of those."""
    cdef int axis, ndim = call.frame.inputs[0].ndim, hidden = ndim - 1 if is_flat else 0
    result = allocate(context, dtype, ndim - hidden, shape + hidden, NULL)
    cdef c.fk_array array = describe(result)
    cdef ptrdiff_t *strides = take_words(call, ndim)
    for axis in range(ndim):
        strides[axis] = array.strides[axis - hidden] if axis >= hidden else 0
    array.ndim, array.shape, array.strides = ndim, shape, strides
    call.frame.outputs[output] = array
    return result


@cython.final
cdef class TopK(Op):
    def __init__(self):
        self.name, self.use = "top_k", DIFFERENTIABLE
        self.n_arguments = sizeof(Arguments) // sizeof(PyObject *)

    cdef object run(self, Call *call, InteropContext context, a, out):
        if not is_array(a):
            return NotImplemented
        cdef c.fk_call *frame = start_frame(call.frame, FK_TOP_K, context)
        cdef c.fk_array *source = &frame.inputs[0]
        source[0] = describe_operand(call, a)
        cdef Request request = read_request(<Arguments *>call.arguments, source.ndim)
        cdef bint is_flat = request.axis == FLAT
        cdef ptrdiff_t length = c.fk_array_size(source) if is_flat else source.shape[request.axis]
        if request.k > length:
            check_length(request.k, length)
        cdef bint is_swapped = accept_swapped_items(source, a)
        if not c.fk_is_ordered(source.dtype):
            return NotImplemented
        check_framework_indices(context, length)
        if source.ndim == 0:
            source.ndim, source.shape, source.strides = 1, &ONE, &ONE
        cdef int axis, selected = source.ndim - 1 if is_flat else request.axis
        cdef ptrdiff_t *shape = take_words(call, source.ndim)
        for axis in range(source.ndim):
            shape[axis] = request.k if axis == selected else 1 if is_flat else source.shape[axis]
        (<fk_top_k_params *>&frame.params)[0] = fk_top_k_params(
            selected, is_flat, is_swapped, FK_MAX if request.is_largest else FK_MIN)
        frame.n_out = 2
        return submit(self, call, new_tuple(ValuesAndIndices, (
            new_result(call, context, 0, dtype_of(a), shape, is_flat),
            new_result(call, context, 1, INTP, shape, is_flat))))

    cdef object fallback(self, a, out, void *arguments):
        array = to_plain(a, self.name, "a")
        cdef Request request = check_request(<Arguments *>arguments, array.shape)
        if c.fk_is_ordered(describe(array).dtype):
            values, indices = self.function(
                array, request.k, axis=None if request.axis == FLAT else request.axis,
                mode="largest" if request.is_largest else "smallest")
        else:
            values, indices = top_k_by_sorting(
                array.ravel() if request.axis == FLAT else array, request.k, max(request.axis, 0),
                request.is_largest)
            record_numpy_route(b"no kernel selects from this dtype")
        return ValuesAndIndices(with_attributes_of(a, values), indices)

    cdef object lazy(self, a, out, void *arguments):
        shape = tuple([math.inf if math.isnan(length) else length for length in a.shape])
        cdef Request request = check_request(<Arguments *>arguments, shape)
        return top_k_lazily(self.function, a, request.k,
                            None if request.axis == FLAT else request.axis,
                            "largest" if request.is_largest else "smallest")

    cdef object trace(self, tracer, a, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        return primitive.top_k(tracer, a, <object>given.k, <object>given.axis, <object>given.mode)

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        cdef Request request = read_request(<Arguments *>arguments, ndim)
        axes = [request.k] if request.axis == FLAT else [
            request.k if axis == request.axis else InputAxis(axis) for axis in range(ndim)]
        return [ResultSpec(dtype, axes), ResultSpec(INTP, axes)]
