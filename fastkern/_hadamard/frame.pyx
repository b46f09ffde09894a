"""Checks a Hadamard transform's arguments, and turns them into a call frame. Nothing is written
until every argument has been checked."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from fastkern._core cimport call as c
from fastkern._core.arrays cimport (
    as_ndarray, check_writable, describe, dtype_of, has_shape, is_array, is_contiguous,
    is_gpu_array, new_ndarray, snapshot, strides_like)
from fastkern._core.dtypes cimport (
    ExtensionDType, as_dtype, code_of, dtype_of_code, itemsize_of, numpy_dtype)
from fastkern._core.runtime cimport may_overlap, may_overlap_itself, run_frame
from fastkern._driver.driver cimport (
    Batch, Call, copy_to_out, describe_operand, fill_with_zeros, keep_alive, start_copy,
    start_frame, submit, take_words)
from fastkern._hadamard.integer_sums cimport check_uint64, items_fit, plan_exact_sums
from fastkern._hadamard.params cimport (
    FK_DYADIC, FK_HADAMARD, FK_NATURAL, FK_SEQUENCY, fk_base_matrix, fk_hadamard_params, fk_order,
    fk_transform_length, params_of)
from fastkern._hadamard.rules cimport (
    axes_and_lengths, check_signs_shape, norm_exponent_x2, norm_factor, read_axis, read_choice,
    read_length, result_dtype, working_code)
from fastkern._interop.context cimport InteropContext, allocate, tensor_as_array
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, SIGNS

import numpy as np

from fastkern._core.float_errors import report_sum_overflow
from fastkern._driver.specs import InputAxis, ResultSpec
from fastkern._hadamard import matrices, primitive
from fastkern._hadamard.dask import transform_axes_lazily, transform_lazily
from fastkern._interop.containers import (
    check_subclass, declared_shape, to_plain, with_attributes_of)

cnp.import_array()

cdef dict ORDERS = {
    "natural": FK_NATURAL, "hadamard": FK_NATURAL, "sequency": FK_SEQUENCY, "dyadic": FK_DYADIC}
cdef dict one_axis_transforms = {}  # by whether they are inverse


# ---- The input and its axes ----

cdef inline bint is_native_array(value) except -1:
    if cnp.PyArray_CheckExact(value):
        return not cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>value)
    return is_array(value) and getattr(value.dtype, "isnative", True)


cdef object to_native_array(str name, value, str what):
    """Returns a plain NumPy array in native byte order."""
    if is_gpu_array(value):
        raise TypeError(f"{name} cannot swap the bytes of {what} on a GPU; convert {value.dtype} "
                        "to native byte order on the host first")
    array = to_plain(tensor_as_array(as_ndarray(value)), name, what)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


cdef inline int add_axis(str name, c.fk_call *frame, ptrdiff_t *shape, axis, n) except -1:
    """Adds an axis to transform, at length `n` unless that is None. `shape` is the result's."""
    cdef int position = read_axis(axis, frame.inputs[0].ndim)
    if params_of(frame).axes >> position & 1:
        raise ValueError(f"{name} was given axis {position} twice")
    params_of(frame).axes |= <uint64_t>1 << position
    if n is not None:
        shape[position] = read_length(name, "a length", n)
    elif shape[position] == 0:
        raise ValueError(f"{name} cannot transform axis {position}, which has length 0")
    return position


cdef object link_factors(fk_base_matrix *base, tuple factors):
    """Describes the innermost factor in `base`. Returns the owner of the memory that it refers to.
    """
    cdef Py_ssize_t i, count = len(factors)
    storage = PyBytes_FromStringAndSize(NULL, count * sizeof(fk_base_matrix))
    cdef fk_base_matrix *links = <fk_base_matrix *>PyBytes_AS_STRING(storage)
    for i in range(count):
        order, packed_signs = factors[i]
        links[i].order = order
        links[i].packed_signs = <const uint8_t *>PyBytes_AS_STRING(packed_signs)
        links[i].outer = &links[i - 1] if i else NULL
    base[0] = links[count - 1]
    return storage, factors


cdef int check_matrix_name(str name, matrix, bint has_several_axes) except -1:
    is_name = isinstance(matrix, str)
    if is_name and matrix in matrices.NAMES or not (is_name or has_several_axes):
        return 0
    choices = ("'quarot' or 'kronecker'" if has_several_axes
               else "'quarot', 'kronecker' or a Hadamard matrix")
    if is_name:
        raise ValueError(f"matrix must be None, {choices}, not {matrix!r}")
    raise TypeError(f"{name} needs a matrix of None, {choices}; "
                    f"give your own matrix to {name[:-1]}, one axis at a time")


cdef object find_base(str name, Call *call, fk_hadamard_params *params, const ptrdiff_t *shape,
                      int axis, matrix):
    """Gives an axis its base matrix. Returns the object that owns the matrix's memory."""
    cdef ptrdiff_t length = fk_transform_length(params, shape, axis)
    cdef bint is_power_of_two = length & (length - 1) == 0
    cdef bint is_users = matrix is not None and not isinstance(matrix, str)
    cdef int ndim = call.frame.inputs[0].ndim
    if params.order != FK_NATURAL and is_users:
        raise ValueError("sequency and dyadic order are defined only for the built-in matrix of a "
                         "power of two; leave out matrix, or use order='natural'")
    if params.order != FK_NATURAL and not is_power_of_two:
        raise matrices.order_error(length, params.block != 0)
    if is_users:
        matrices.check_shape(declared_shape(matrix))
        given = to_native_array(name, matrix, "matrix")
        factors = (matrices.from_user(given, length, params.inverse),)
    elif is_power_of_two:
        return None
    else:
        factors = matrices.built_in(length, matrix, params.inverse)
        if factors is None:
            raise matrices.length_error(name, shape[axis], params.block)
    if params.bases == NULL:
        params.bases = <fk_base_matrix *>memset(
            take_words(call, ndim * sizeof(fk_base_matrix) // sizeof(ptrdiff_t)), 0,
            ndim * sizeof(fk_base_matrix))
    owner = link_factors(<fk_base_matrix *>&params.bases[axis], factors)
    keep_alive(call, owner)
    return owner


# ---- The signs and the scale ----

cdef object read_signs(str name, fk_hadamard_params *params, InteropContext context, signs,
                       ptrdiff_t length, str block_name):
    """Returns them as an array. `block_name` is the caller's word for one transform's items."""
    if context is not None:
        signs = context.import_argument(signs, SIGNS)
        params.signs_are_on_gpu = is_gpu_array(signs)
    if not is_native_array(signs):
        check_signs_shape(declared_shape(signs), length, params.block, block_name)
        signs = to_native_array(name, signs, "signs")
    cdef c.fk_dtype code = code_of(dtype_of(signs))
    if code == c.FK_BOOL:
        raise TypeError("signs must not be bool, since False would multiply by 0; "
                        "pass np.where(bits, -1, 1)")
    if not c.fk_is_real(code):
        raise TypeError(f"signs must be real numbers, not {signs.dtype}")
    check_signs_shape(signs.shape, length, params.block, block_name)
    return signs


cdef object cast_copy(InteropContext context, c.fk_array source, c.fk_dtype code):
    """Returns a copy in C order, on the GPU of `context` or else on the host."""
    cdef c.fk_call frame
    dtype = dtype_of_code(code)
    result = (new_ndarray(dtype, source.ndim, source.shape, NULL) if context is None
              else context.allocate_scratch(dtype, source.ndim, source.shape))
    start_copy(&frame, context, describe(result), source).params.copy.is_cast = True
    run_frame(&frame)
    return result


cdef object prepare_signs(Call *call, InteropContext context, signs):
    """Points the frame to the signs in the working type, and returns the array that holds them. A
    batch converts signs on the host only once."""
    cdef fk_hadamard_params *params = params_of(call.frame)
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    cdef c.fk_array given = snapshot(signs, words)
    # Signs that were made for this call are converted anyway, or a batch would keep every copy.
    cdef bint is_usable = (
        given.dtype == params.work and is_contiguous(signs, False)
        and <size_t>given.data % <size_t>given.itemsize == 0
        and not may_overlap(&given, &call.frame.outputs[0])
        and (call.batch == NULL or params.signs_are_on_gpu
             or signs is <object>(<Arguments *>call.arguments).signs))
    if not is_usable and params.signs_are_on_gpu:
        signs = cast_copy(context, given, params.work)
    elif not is_usable and call.batch == NULL:
        signs = cast_copy(None, given, params.work)
    elif not is_usable:
        cache = (<Batch>call.batch).cache
        if params.work not in cache:
            cache[params.work] = cast_copy(None, given, params.work)
        signs = cache[params.work]
    params.signs, params.signs_length = describe(signs).data, given.shape[0]
    return signs


cdef object read_scale(str name, scale):
    shape = declared_shape(scale)
    if shape is not None and any([extent != 1 for extent in shape]):
        raise TypeError(f"scale must be a real number, not an array of shape {shape}")
    # Another framework's array converts itself to a float, wherever it is.
    scale = tensor_as_array(scale)
    is_foreign = hasattr(scale, "__dlpack__") and not cnp.PyArray_Check(scale)
    if hasattr(scale, "__array__") and not is_foreign:
        scale = to_plain(scale, name, "scale")
    if np.iscomplexobj(scale):
        raise TypeError(f"scale must be a real number, not {scale!r}")
    return scale


# ---- The result ----

cdef c.fk_array describe_out(str name, Call *call, out, const ptrdiff_t *shape, dtype) except *:
    if not is_array(out):
        if not cnp.PyArray_Check(out):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        check_subclass(out, name, "out")
    cdef c.fk_array target = describe_operand(call, out)
    cdef int axis, ndim = call.frame.inputs[0].ndim
    if not has_shape(&target, ndim, shape):
        raise ValueError(f"out has shape {out.shape}, but the result has shape "
                         f"{tuple([shape[axis] for axis in range(ndim)])}")
    if target.dtype != code_of(dtype):
        raise TypeError(f"out has dtype {out.dtype}, but the result is {dtype}; "
                        "the dtype argument chooses another")
    check_writable(out, b"out")
    if not is_contiguous(out, False) and may_overlap_itself(&target):
        raise ValueError(f"out has strides {out.strides}, under which its items may overlap")
    return target


cdef inline object new_result(const c.fk_array *source, InteropContext context, dtype,
                              const ptrdiff_t *shape):
    """The result follows the input's order of axes, as those of numpy.fft do."""
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    if context is None and type(dtype) is ExtensionDType:
        dtype = numpy_dtype(dtype)
    return allocate(context, dtype, source.ndim, shape,
                    strides_like(strides, source, cnp.NPY_KEEPORDER, shape, itemsize_of(dtype)))


cdef object plan_integers(c.fk_call *frame, const ptrdiff_t *shape, InteropContext context, result,
                          bint divides, signs, const Arguments *given, bint has_out):
    """Only unscaled sums may wrap, in int64 or in the dtype that the caller names. Returns the
    result's dtype, which the caller's framework may narrow."""
    cdef fk_hadamard_params *params = params_of(frame)
    kept, matrix = result, <object>given.matrix
    if <object>given.dtype is None:
        check_uint64(frame, shape, context, signs)
    if context is not None and not has_out:
        kept = context.kept_dtype(result)
    if divides or kept.itemsize != result.itemsize:
        params.work = code_of(kept)
        plan_exact_sums(frame, shape, context, signs, count_terms(frame, shape),
                        matrix is not None and not isinstance(matrix, str))
    return kept


cdef inline double count_terms(const c.fk_call *frame, const ptrdiff_t *shape) noexcept:
    cdef double terms = 1
    cdef int axis
    for axis in range(frame.inputs[0].ndim):
        if params_of(frame).axes >> axis & 1:
            terms *= fk_transform_length(params_of(frame), shape, axis)
    return terms


# ---- Running ----

cdef int run_as_cast(c.fk_call *frame, InteropContext context, bint makes_complex) except -1:
    """The transform along no axis is a cast."""
    cdef c.fk_array source = frame.inputs[0], target = frame.outputs[0]
    if params_of(frame).checks_range and not items_fit(frame, context):
        return c.FK_OVERFLOW
    if makes_complex:
        target.dtype, target.itemsize = c.fk_part_dtype(target.dtype), target.itemsize // 2
    start_copy(frame, context, target, source).params.copy.is_cast = True
    cdef int status = run_frame(frame)
    if makes_complex:
        target.data += target.itemsize
        fill_with_zeros(context, target)
    return status


cdef int run_real_to_complex(c.fk_call *frame) except -1:
    """Runs two real transforms. That of the zeros matters, as signs and scale can make them -0."""
    cdef ptrdiff_t no_items[c.FK_MAX_DIMS]
    cdef c.fk_array *target = &frame.outputs[0]
    cdef int axis
    for axis in range(target.ndim):  # The first axis to be transformed is all padding.
        no_items[axis] = 0 if params_of(frame).axes >> axis == 1 else frame.inputs[0].shape[axis]
    target.dtype = c.fk_part_dtype(target.dtype)
    target.itemsize //= 2
    cdef int status = run_frame(frame)
    frame.inputs[0].shape = no_items
    target.data += target.itemsize
    try:
        run_frame(frame)
    except (MemoryError, RuntimeError) as error:
        raise RuntimeError(f"{error}; the output holds only the real parts") from error
    return status


cdef int refuse_overflow(str name, InteropContext context, dtype) except -1:
    advice = "use dtype=int64 or float64" if dtype.itemsize == 4 else "use dtype=float64"
    if context is not None and context.kept_dtype(np.dtype(np.int64)).itemsize == 4:
        advice = "set jax_enable_x64 for int64 results, or use dtype=float32"
    raise ValueError(f"{name} has a result that {dtype} cannot hold; {advice}")


cdef inline object run_checked_frame(Transform op, Call *call, InteropContext context,
                                     const ptrdiff_t *shape, dtype, signs, out):
    """A call that is not one transform frame, or that may still be refused, runs at once even in a
    batch."""
    cdef c.fk_call *frame = call.frame
    cdef bint makes_complex = (c.fk_is_complex(code_of(dtype))
                               and not c.fk_is_complex(frame.inputs[0].dtype))
    cdef bint checks_range = params_of(frame).checks_range
    cdef bint is_special = makes_complex or params_of(frame).axes == 0
    cdef c.fk_array described_out = frame.outputs[0]
    target = out
    if out is None or checks_range or (is_special and call.batch != NULL):
        target = new_result(&frame.inputs[0], context, dtype, shape)
        frame.outputs[0] = describe(target)
    if signs is not None:
        signs = prepare_signs(call, context, signs)
        keep_alive(call, signs)
    if not (is_special or checks_range):
        return submit(op, call, target)
    cdef int status = (run_as_cast(frame, context, makes_complex) if params_of(frame).axes == 0
                       else run_real_to_complex(frame) if makes_complex else run_frame(frame))
    if status == c.FK_OVERFLOW and checks_range:
        refuse_overflow(op.name, context, dtype)
    op.complete(frame, <c.fk_status>status, target)
    if out is None or target is out:
        return target
    copy_to_out(call, context, described_out, out, target)
    return out


cdef inline object transform(Transform op, Call *call, InteropContext context, x, out):
    """`x` is an array in native byte order."""
    cdef const Arguments *given = <Arguments *>call.arguments
    cdef c.fk_call *frame = start_frame(call.frame, FK_HADAMARD, context)
    cdef fk_hadamard_params *params = params_of(frame)
    memset(params, 0, sizeof(fk_hadamard_params))
    params.inverse = op.inverse
    frame.inputs[0] = describe_operand(call, x)
    source_dtype = dtype_of(x)
    if not c.fk_is_number(frame.inputs[0].dtype):
        result_dtype(op.name, source_dtype, None, 0, None, False)  # This raises the error.

    cdef int axis, last_axis = 0, ndim = frame.inputs[0].ndim
    cdef ptrdiff_t shape[c.FK_MAX_DIMS]
    for axis in range(ndim):
        shape[axis] = frame.inputs[0].shape[axis]
    if op.has_several_axes:
        for listed, n in axes_and_lengths(<object>given.n, <object>given.axis, ndim):
            add_axis(op.name, frame, shape, listed, n)
    else:
        last_axis = add_axis(op.name, frame, shape, <object>given.axis, <object>given.n)
    if <object>given.block is not None:
        params.block = read_length(op.name, "a block", <object>given.block)
    cdef int exponent_x2 = norm_exponent_x2(<object>given.norm, op.inverse)
    order, matrix, scale = <object>given.order, <object>given.matrix, <object>given.scale
    if order is not "natural":  # no-cython-lint: the default is known by identity, which is quickest
        params.order = <fk_order>read_choice(ORDERS, "order", order)
    if matrix is not None:
        check_matrix_name(op.name, matrix, op.has_several_axes)
    cdef ptrdiff_t length
    cdef object base_owners = None
    for axis in range(ndim):
        length = fk_transform_length(params, shape, axis)
        if params.axes >> axis & 1 and (matrix is not None or length & (length - 1)):
            base_owners = (base_owners, find_base(op.name, call, params, shape, axis, matrix))
    if params.block and shape[last_axis] % params.block:
        length = shape[last_axis]
        raise ValueError(f"block={params.block} does not divide the axis's length {length}; "
                         f"pad with n={length + -length % params.block}")

    signs = <object>given.signs
    if signs is not None:
        signs = read_signs(op.name, params, context, signs, shape[last_axis], "block")
    dtype = result_dtype(op.name, source_dtype, <object>given.dtype, exponent_x2, scale,
                         signs is not None and c.fk_is_float(code_of(dtype_of(signs))))
    params.work = working_code(frame.inputs[0].dtype, code_of(dtype))
    params.factor, params.divisor = 1, 1
    if exponent_x2 and c.fk_is_integer(params.work):
        params.divisor = <int64_t>min(count_terms(frame, shape), 2.0 ** 62)
    elif exponent_x2:
        params.factor = norm_factor(exponent_x2, count_terms(frame, shape))
    if scale is not None:
        params.factor *= <double>(scale if type(scale) is float else read_scale(op.name, scale))
    if out is not None:
        frame.outputs[0] = describe_out(op.name, call, out, shape, dtype)
    if c.fk_is_integer(params.work):
        dtype = plan_integers(frame, shape, context, dtype, exponent_x2 != 0, signs, given,
                              out is not None)
    return run_checked_frame(op, call, context, shape, dtype, signs, out)


@cython.final
cdef class Transform(Op):
    def __init__(self, str name, *, bint inverse=False, bint several_axes=False):
        self.name, self.inverse, self.has_several_axes = name, inverse, several_axes
        self.n_arguments, self.n_array_arguments = sizeof(Arguments) // sizeof(PyObject *), 3
        self.use = DIFFERENTIABLE
        if not several_axes:
            one_axis_transforms.setdefault(inverse, self)

    def one_axis_function(self, bint inverse):
        """Returns fwht or ifwht."""
        return one_axis_transforms[inverse].function

    cdef object run(self, Call *call, InteropContext context, x, out):
        array = x
        if not is_native_array(x):
            array = to_native_array(self.name, x, "x")
            keep_alive(call, array)
        result = transform(self, call, context, array, out)
        if context is None and out is None and not cnp.PyArray_CheckExact(x):
            return with_attributes_of(x, result)
        return result

    cdef object complete(self, const c.fk_call *frame, c.fk_status status, result):
        if status == c.FK_OVERFLOW and not c.fk_is_integer(frame.outputs[0].dtype):
            report_sum_overflow()
        return result

    cdef object lazy(self, x, out, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        if out is not None:
            raise TypeError("a Dask array gives a lazy result, which cannot be written to out")
        options = {"norm": <object>given.norm, "order": <object>given.order,
                   "matrix": <object>given.matrix, "dtype": <object>given.dtype}
        if self.has_several_axes:
            return transform_axes_lazily(self, x, <object>given.n, <object>given.axis, options)
        options |= {"scale": <object>given.scale, "signs": <object>given.signs,
                    "block": <object>given.block}
        return transform_lazily(self, x, <object>given.n, <object>given.axis, options)

    cdef object trace(self, tracer, x, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        shared = (tracer, self.name, x, <object>given.n, <object>given.axis, <object>given.norm,
                  <object>given.order)
        if self.has_several_axes:
            return primitive.transform_axes(*shared, <object>given.matrix, <object>given.dtype)
        return primitive.transform(*shared, <object>given.scale, <object>given.signs,
                                   <object>given.block, <object>given.matrix, <object>given.dtype)

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        n, axis, signs = <object>given.n, <object>given.axis, <object>given.signs
        axes = [InputAxis(position) for position in range(ndim)]
        for axis, n in axes_and_lengths(n, axis, ndim) if self.has_several_axes else [(axis, n)]:
            position = read_axis(axis, ndim)
            if n is not None and n < 1:
                read_length(self.name, "a length", n)  # This raises the error.
            axes[position] = axes[position] if n is None else n
        if signs is not None and not hasattr(signs, "dtype"):
            signs = to_plain(signs, self.name, "signs")
        has_float_signs = signs is not None and c.fk_is_float(code_of(as_dtype(signs.dtype)))
        result = result_dtype(self.name, dtype, <object>given.dtype,
                              norm_exponent_x2(<object>given.norm, self.inverse),
                              <object>given.scale, has_float_signs)
        return [ResultSpec(result, axes)]
