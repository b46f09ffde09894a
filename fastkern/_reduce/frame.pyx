"""Turns a reduction's arguments into a call frame. It leaves to NumPy what no kernel takes,
including bad arguments, so that the errors are NumPy's own."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t

from fastkern._core cimport call as c
from fastkern._core.arrays cimport (
    accept_swapped_items, check_writable, describe, dtype_of, has_shape, is_array, is_contiguous,
    is_writable, strides_of_reduction)
from fastkern._core.dtypes cimport are_equivalent, is_swapped, numpy_dtype
from fastkern._core.runtime cimport may_overlap, may_overlap_itself, run_frame
from fastkern._driver.driver cimport (
    Call, copy_to_out, describe_operand, start_frame, submit, take_words)
from fastkern._interop.context cimport InteropContext, allocate
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, READ
from fastkern._reduce.fallback cimport (
    check_arguments, check_framework_indices, check_index_type, check_out_tuple,
    check_signed_indices, reduce_by_numpy)

import operator
import warnings

import numpy as np

from fastkern._driver.specs import InputAxis, ResultSpec
from fastkern._reduce import ArgMinMax, MinMax, ValuesAndIndices, primitive
from fastkern._reduce.dask import reduce_lazily

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void *data, cnp.dtype dtype, PyObject *base)


cdef object NO_VALUE = np._NoValue
cdef object INTEGER = np.integer
cdef object new_tuple = tuple.__new__
cdef cnp.dtype INTP = np.dtype(np.intp)
# Scalars are immutable, and making one would take a seventh of a small call.
cdef tuple SMALL_INDICES = tuple(np.arange(256, dtype=np.intp))
cdef ptrdiff_t ZERO_STRIDES[c.FK_MAX_DIMS]
cdef dict KINDS = {"max": FK_MAX, "min": FK_MIN, "absmax": FK_ABSMAX, "minmax": FK_MIN}
cdef dict reductions_by_traits = {}


cdef inline bint add_axis(uint64_t *axes, axis, int ndim) except -1:
    cdef int overflow = 0
    if type(axis) is not int and not isinstance(axis, INTEGER):
        return False
    cdef long position = PyLong_AsLongAndOverflow(axis, &overflow)
    if position < 0:
        position += ndim
    if overflow or position < 0 or position >= ndim or axes[0] >> position & 1:
        return False
    axes[0] |= <uint64_t>1 << position
    return True


cdef inline bint read_axes(uint64_t *axes, axis, int ndim) except -1:
    axes[0] = ~(<uint64_t>0) if axis is None else 0
    if axis is None:
        return True
    if type(axis) is not tuple:
        return add_axis(axes, axis, ndim)
    for one in <tuple>axis:
        if not add_axis(axes, one, ndim):
            return False
    return True


cdef inline bint is_returned(const Shape *shape, int axis) noexcept:
    return shape.keeps_dims or not shape.axes >> axis & 1


cdef inline bint find_shape(Shape *shape, const c.fk_array *source) noexcept:
    """Returns False if a reduced axis is empty."""
    cdef int axis
    shape.ndim, shape.length = 0, 1
    for axis in range(source.ndim):
        shape.in_frame[axis] = source.shape[axis]
        if shape.axes >> axis & 1:
            shape.length *= source.shape[axis]
            shape.in_frame[axis] = 1
        if is_returned(shape, axis):
            shape.returned[shape.ndim] = shape.in_frame[axis]
            shape.ndim += 1
    return shape.length != 0


cdef inline bint is_index_output(Reduction op, int k) noexcept:
    return op.has_indices and not (op.has_values and k == 0)


cdef inline object dtype_of_values(Reduction op, dtype):
    if is_swapped(dtype):
        dtype = dtype.newbyteorder("=")
    if op.params.extrema[0] == FK_ABSMAX and op.has_values and getattr(dtype, "kind", "") == "i":
        return np.dtype(f"u{dtype.itemsize}")
    return dtype


cdef inline void bind_output(Call *call, int k, c.fk_array array, const Shape *shape) noexcept:
    """Makes a result the frame's output `k`, with the reduced axes put back."""
    cdef int axis, returned = 0, ndim = call.frame.inputs[0].ndim
    cdef ptrdiff_t *strides = take_words(call, ndim)
    for axis in range(ndim):
        strides[axis] = 0 if shape.axes >> axis & 1 else array.strides[returned]
        returned += is_returned(shape, axis)
    array.ndim, array.shape, array.strides = ndim, shape.in_frame, strides
    call.frame.outputs[k] = array


cdef inline void bind_scalar(Reduction op, Call *call, int k, const Shape *shape) noexcept:
    """The output is one word, which `complete` turns into a NumPy scalar."""
    cdef const c.fk_array *source = &call.frame.inputs[0]
    cdef bint is_index = is_index_output(op, k)
    call.frame.outputs[k] = c.fk_array(
        <char *>take_words(call, 1), shape.in_frame, &ZERO_STRIDES[0],
        8 if is_index else source.itemsize, source.ndim, c.FK_INT64 if is_index else source.dtype)


cdef inline object new_result(Reduction op, Call *call, InteropContext context, int k, a, dtype,
                              const Shape *shape):
    """NumPy's values follow the input's order of axes, and its indices are in C order."""
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    cdef int axis, returned = 0
    cdef bint follows_input = not op.has_indices and shape.ndim > 1 and not is_contiguous(a, False)
    if follows_input:
        strides_of_reduction(strides, &call.frame.inputs[0], shape.in_frame)
        for axis in range(call.frame.inputs[0].ndim):
            strides[returned] = strides[axis]
            returned += is_returned(shape, axis)
    result = allocate(context, INTP if is_index_output(op, k) else dtype, shape.ndim,
                      shape.returned, &strides[0] if follows_input else NULL)
    bind_output(call, k, describe(result), shape)
    return result


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline object scalar_of(Reduction op, const c.fk_call *frame, int k, cnp.dtype dtype):
    cdef char *data = frame.outputs[k].data
    if not is_index_output(op, k):
        return PyArray_Scalar(data, dtype, NULL)
    cdef int64_t index = (<int64_t *>data)[0]
    return SMALL_INDICES[index] if 0 <= index < 256 else PyArray_Scalar(data, INTP, NULL)


cdef bint can_write(Reduction op, Call *call, int k, out, dtype, const Shape *shape,
                    c.fk_array *target) except -1:
    """Whether a kernel can write result `k` to `out`, which `target` then describes."""
    if not is_array(out):
        return False
    target[0] = describe_operand(call, out)
    if (not has_shape(target, shape.ndim, shape.returned) or not is_writable(out)
            or may_overlap_itself(target)):
        return False
    cdef int bits = (1 if target.dtype == c.FK_BOOL
                     else 8 * target.itemsize - c.fk_is_signed(target.dtype))
    if not is_index_output(op, k):
        if not are_equivalent(dtype_of(out), dtype):
            return False
    elif not c.fk_is_integer(target.dtype) or target.dtype == c.FK_UINT64:
        return False
    elif (shape.length - 1) >> bits:
        check_index_type(shape.length, dtype_of(out), "out")
    if is_index_output(op, k) and <object>(<Arguments *>call.arguments).skipna is True:
        check_signed_indices(dtype_of(out))
    check_writable(out, b"output array")
    return True


cdef object bind_out(Call *call, InteropContext context, int k, out, c.fk_array target,
                     const Shape *shape, bint needs_staging):
    """Returns the temporary that takes the place of `out` in the frame, or None."""
    staged = None
    if needs_staging or may_overlap(&target, &call.frame.inputs[0]):
        staged = allocate(context, dtype_of(out), shape.ndim, shape.returned, NULL)
    bind_output(call, k, target if staged is None else describe(staged), shape)
    return staged


cdef object reduce_into(Reduction op, Call *call, InteropContext context, dtype, out,
                        const Shape *shape):
    cdef c.fk_array target
    if not can_write(op, call, 0, out, dtype, shape, &target):
        return NotImplemented
    # `out` must not change if the call raises. In a batch, any of the calls may raise.
    cdef bint may_raise = op.skips_nan and op.has_indices and (
        call.batch != NULL or c.fk_is_float(call.frame.inputs[0].dtype))
    staged = bind_out(call, context, 0, out, target, shape, may_raise)
    submit(op, call, out)
    if staged is not None:
        copy_to_out(call, context, target, out, staged)
    return out


cdef object reduce_into_pair(Reduction op, Call *call, InteropContext context, a, dtype, out,
                             const Shape *shape):
    check_out_tuple(out)
    cdef list results = list(out)
    cdef c.fk_array targets[2]
    cdef int k
    for k in range(2):
        if results[k] is None and (shape.ndim or context is not None):
            results[k] = new_result(op, call, context, k, a, dtype, shape)
        if not can_write(op, call, k, results[k], dtype, shape, &targets[k]):
            return NotImplemented
    cdef bint outs_overlap = may_overlap(&targets[0], &targets[1])
    staged = [bind_out(call, context, k, results[k], targets[k], shape, outs_overlap)
              for k in range(2)]
    result = submit(op, call, new_tuple(op.result_type, results))
    for k in range(2):
        if staged[k] is not None:
            copy_to_out(call, context, targets[k], results[k], staged[k])
    return result


cdef int report_all_nan(Reduction op) except -1:
    if not op.skips_nan:  # With skipna, the result itself tells of such a slice.
        return 0
    if op.has_indices or op.raises_for_all_nan:
        raise ValueError("All-NaN slice encountered")
    warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=1)
    return 0


cdef inline object finish_scalars(Reduction op, const c.fk_call *frame, c.fk_status status, dtype):
    if status == c.FK_ALL_NAN:
        report_all_nan(op)
    first = scalar_of(op, frame, 0, <cnp.dtype>dtype)
    if op.n_results == 1:
        return first
    return new_tuple(op.result_type, (first, scalar_of(op, frame, 1, <cnp.dtype>dtype)))


@cython.final
cdef class Reduction(Op):
    """`extremum` is "max", "min", "absmax" or "minmax". `numpy_function` is None if NumPy lacks the
    reduction, and `result_type` is None if it has one result."""

    def __init__(self, str name, str extremum, *, bint values=False, bint indices=False,
                 bint skips_nan=False):
        self.name, self.extremum, self.skips_nan = name, extremum, skips_nan
        self.has_values = self.params.has_values = values
        self.has_indices = self.params.has_indices = indices
        self.params.n_extrema = 2 if extremum == "minmax" else 1
        self.params.extrema[0], self.params.extrema[1] = KINDS[extremum], FK_MAX
        self.n_results = self.params.n_extrema * (values + indices)
        self.n_arguments, self.n_array_arguments = sizeof(Arguments) // sizeof(PyObject *), 2
        self.use = DIFFERENTIABLE if values else READ
        if extremum == "minmax":
            self.result_type = MinMax if values else ArgMinMax
        elif values and indices:
            self.result_type = ValuesAndIndices
        elif extremum != "absmax":
            # It is bound now, because a program may replace NumPy's functions by fastkern's.
            self.numpy_function = getattr(np, name)
        reductions_by_traits.setdefault((extremum, values, indices, skips_nan), self)

    def variant(self, *, extremum=None, values=None, indices=None, skips_nan=None):
        """Returns the reduction that differs from this one in the given traits."""
        return reductions_by_traits[
            self.extremum if extremum is None else extremum,
            self.has_values if values is None else values,
            self.has_indices if indices is None else indices,
            self.skips_nan if skips_nan is None else skips_nan]

    cdef object run(self, Call *call, InteropContext context, a, out):
        cdef const Arguments *given = <Arguments *>call.arguments
        cdef Shape shape
        shape.keeps_dims = <object>given.keepdims is True
        if (not is_array(a) or <object>given.initial is not NO_VALUE
                or <object>given.where is not NO_VALUE
                or not (<object>given.keepdims is NO_VALUE or <object>given.keepdims is False
                        or shape.keeps_dims)):
            return NotImplemented
        cdef c.fk_call *frame = start_frame(call.frame, FK_REDUCE, context)
        cdef c.fk_array *source = &frame.inputs[0]
        source[0] = describe_operand(call, a)
        dtype = dtype_of(a)
        cdef bint swaps_bytes = accept_swapped_items(source, a)
        if not c.fk_is_ordered(source.dtype):
            return NotImplemented
        if source.dtype == c.FK_TIME and self.params.extrema[0] == FK_ABSMAX and dtype.kind == "M":
            return NotImplemented
        shape.in_frame = take_words(call, source.ndim)
        if not (read_axes(&shape.axes, <object>given.axis, source.ndim)
                and find_shape(&shape, source)):
            return NotImplemented
        cdef fk_reduce_params *params = <fk_reduce_params *>&frame.params
        params[0] = self.params
        params.axes = shape.axes
        params.is_swapped = swaps_bytes
        cdef bint skipna = <object>given.skipna is True
        cdef bint is_nanarg = self.skips_nan and self.has_indices
        params.nan = fk_nan_policy_for(source.dtype, self.skips_nan or skipna, is_nanarg)
        params.marks_all_nan = skipna and self.has_indices and params.nan != FK_NAN_WINS
        frame.n_out, frame.sync_for_nan = self.n_results, is_nanarg
        if self.has_values:
            dtype = dtype_of_values(self, dtype)
        if out is not None and self.n_results == 1:
            return reduce_into(self, call, context, dtype, out, &shape)
        if self.has_indices:
            check_framework_indices(context, shape.length)
        if out is not None:
            return reduce_into_pair(self, call, context, a, dtype, out, &shape)

        if shape.ndim == 0 and (context is None or context.gives_numpy_results(dtype)):
            bind_scalar(self, call, 0, &shape)
            if self.n_results == 2:
                bind_scalar(self, call, 1, &shape)
            if call.batch == NULL and context is None:  # This spares the smallest call 3%.
                return finish_scalars(self, frame, <c.fk_status>run_frame(frame), dtype)
            return submit(self, call, dtype if context is None else numpy_dtype(dtype))
        result = new_result(self, call, context, 0, a, dtype, &shape)
        if self.n_results == 2:
            result = new_tuple(
                self.result_type, (result, new_result(self, call, context, 1, a, dtype, &shape)))
        return submit(self, call, result)

    cdef object complete(self, const c.fk_call *frame, c.fk_status status, result):
        """Where the results are scalars, `result` is the dtype of the values."""
        if frame.outputs[0].strides == &ZERO_STRIDES[0]:
            return finish_scalars(self, frame, status, result)
        if status == c.FK_ALL_NAN:
            report_all_nan(self)
        return result

    cdef object fallback(self, a, out, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        return reduce_by_numpy(self, a, <object>given.axis, out, <object>given.keepdims,
                               <object>given.initial, <object>given.where, <object>given.skipna)

    cdef int refuse_on_gpu(self, a, out, void *arguments) except -1:
        cdef const Arguments *given = <Arguments *>arguments
        check_arguments(self, a.shape, <object>given.axis, <object>given.keepdims)
        if out is not None and self.n_results == 2:
            check_out_tuple(out)
        specs = self.result_specs(a.ndim, a.dtype, arguments)
        for k, target in enumerate(out if type(out) is tuple and self.n_results == 2 else (out,)):
            if target is None:
                continue
            shape, is_index = specs[k].shape(a.shape), is_index_output(self, k)
            if target.shape != shape or target.dtype != specs[k].dtype and not (
                    is_index and np.can_cast(target.dtype, INTP)):
                kind = "an integer dtype below uint64" if is_index else f"dtype {specs[k].dtype}"
                raise ValueError(f"on a GPU, out needs the result's shape {shape} and {kind}; "
                                 f"it has shape {target.shape} and dtype {target.dtype}")
        raise TypeError(f"no GPU kernel reduces {a.dtype} with these arguments; "
                        "copy the array to the host to have NumPy do it")

    cdef object lazy(self, a, out, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        keepdims = <object>given.keepdims
        if (out is not None or <object>given.initial is not NO_VALUE
                or <object>given.where is not NO_VALUE):
            return NotImplemented
        return reduce_lazily(self, a, <object>given.axis,
                             keepdims is not NO_VALUE and bool(keepdims), <object>given.skipna)

    cdef object trace(self, tracer, a, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        keepdims = <object>given.keepdims
        if <object>given.initial is not NO_VALUE or <object>given.where is not NO_VALUE:
            raise NotImplementedError(
                f"no kernel takes initial or where, so {self.name} cannot be traced with them; "
                "apply the framework's own `where` to the input, or its `maximum` to the result")
        return primitive.reduce(tracer, self.name, self.result_type, a, <object>given.axis,
                                keepdims is not NO_VALUE and keepdims, <object>given.skipna)

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        axis, keepdims = <object>given.axis, <object>given.keepdims
        check_arguments(self, (1,) * ndim, axis, keepdims)
        listed = range(ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
        reduced = {operator.index(one) % max(ndim, 1) for one in listed}
        axes = [1 if position in reduced else InputAxis(position) for position in range(ndim)
                if position not in reduced or (keepdims is not NO_VALUE and keepdims)]
        return [ResultSpec(INTP if is_index_output(self, k) else dtype_of_values(self, dtype), axes)
                for k in range(self.n_results)]
