"""Checks the arrays of quantize and dequantize, and turns a call into a frame."""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastkern._core cimport call as c
from fastkern._core.arrays cimport (
    ArrayView, accept_swapped_items, describe, dtype_of, is_array, is_contiguous, is_gpu_array,
    snapshot)
from fastkern._core.dtypes cimport ExtensionDType, as_dtype, code_of, dtype_of_code, numpy_dtype
from fastkern._core.runtime cimport may_overlap, run_frame
from fastkern._driver.driver cimport (
    Call, describe_operand, keep_alive, start_copy, start_frame, submit, take_words, tracer_of)
from fastkern._hadamard.frame cimport (
    cast_copy, describe_out, find_base, read_signs, to_native_array)
from fastkern._interop.context cimport InteropContext, allocate, is_on_gpu, open_context
from fastkern._interop.frameworks cimport JAX
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, READ
from fastkern._quantize.encoding cimport Encoding, check_values, encoding_of, read_encoding
from fastkern._quantize.params cimport (
    FK_CODES, FK_DEQUANTIZE, FK_E4M3_SCALES, FK_GLOBAL_SCALE, FK_NO_SCALES, FK_QUANTIZE, FK_SCALES,
    fk_global_scale_for, fk_is_valid_global_scale, fk_quantize_params)

import math

import numpy as np

from fastkern._driver.specs import InputAxis, ResultSpec
from fastkern._interop.containers import declared_shape, to_plain
from fastkern._quantize import primitive
from fastkern._quantize.dask import dequantize_lazily, quantize_lazily
from fastkern._quantize.quantized import Quantized

cnp.import_array()

cdef object FLOAT32 = dtype_of_code(c.FK_FLOAT32)


cdef inline fk_quantize_params *params_of(Call *call) noexcept:
    return <fk_quantize_params *>&call.frame.params


# ---- Operands ----

cdef c.fk_array with_leading_axes(Call *call, c.fk_array array) noexcept:
    """Gives an array as many axes as the first input has. The new axes have length 1."""
    cdef int axis, ndim = call.frame.inputs[0].ndim, added = ndim - array.ndim
    cdef ptrdiff_t *words = take_words(call, 2 * ndim)
    for axis in range(ndim):
        words[axis] = array.shape[axis - added] if axis >= added else 1
        words[ndim + axis] = array.strides[axis - added] if axis >= added else array.itemsize
    array.ndim, array.shape, array.strides = ndim, words, words + ndim
    return array


cdef object new_part(InteropContext context, dtype, tuple shape):
    cdef ptrdiff_t extents[c.FK_MAX_DIMS]
    for axis in range(len(shape)):
        extents[axis] = shape[axis]
    return allocate(context, dtype, len(shape), extents, NULL)


cdef object import_array(str name, InteropContext context, value, str what):
    """Returns an array, which is on a GPU only if the call's first array is."""
    if cnp.PyArray_CheckExact(value) or type(value) is ArrayView:
        return value
    cdef InteropContext importer = context if is_on_gpu(context) else open_context(value, None)
    if importer is not None:
        # The result of quantize has no gradient that could be lost.
        value = importer.import_argument(value, READ if name == "quantize" else DIFFERENTIABLE)
    if is_gpu_array(value) and not is_on_gpu(context):
        raise ValueError(f"the arrays are on different devices: {what} on "
                         f"cuda:{importer.place.gpu}, and the others on the cpu")
    return value if is_array(value) else to_plain(value, name, what)


cdef object readable(Call *call, InteropContext context, array, c.fk_dtype code):
    """Returns an input or a copy of it, whichever the kernels can read."""
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    cdef c.fk_array given = snapshot(array, words)
    if not (given.dtype == code and is_contiguous(array, False)
            and <size_t>given.data % <size_t>given.itemsize == 0
            and not may_overlap(&given, &call.frame.outputs[0])):
        array = cast_copy(context if is_gpu_array(array) else None, given, code)
    keep_alive(call, array)
    return array


# ---- Parameters ----

cdef object start_params(str name, Call *call, Encoding encoding, const ptrdiff_t *shape, matrix):
    """`shape` is that of the values. Returns the object that owns the base matrix's memory."""
    cdef fk_quantize_params *params = params_of(call)
    cdef int last_axis = call.frame.inputs[0].ndim - 1
    memset(params, 0, sizeof(fk_quantize_params))
    params.code_type, params.scale_type = encoding.format.code_type, encoding.format.scale_type
    params.scale_rule, params.is_swizzled = encoding.scale_rule, encoding.swizzle
    params.block = encoding.block_for(shape[last_axis])
    params.global_scale = params.scale_type != FK_E4M3_SCALES
    params.rotation.block = encoding.rotate or 1
    params.rotation.factor, params.rotation.divisor = 1 / sqrt(params.rotation.block), 1
    params.rotation.work, params.rotation.inverse = c.FK_FLOAT32, call.frame.op == FK_DEQUANTIZE
    if encoding.rotate is None:
        return None
    params.rotation.axes = <uint64_t>1 << last_axis
    return find_base(name, call, &params.rotation, shape, last_axis, matrix)


cdef object read_global_scale(str name, Call *call, InteropContext context, scale):
    """A scale on the host becomes a parameter. One on a GPU is returned, to become an input."""
    if type(scale) is not float:
        shape = declared_shape(scale)
        if shape is None or math.prod(shape) == 1:
            scale = import_array(name, context, scale, "global_scale")
            shape = scale.shape
        if math.prod(shape) != 1:
            raise ValueError(f"global_scale must be one number, not an array of shape {shape}")
        if not is_gpu_array(scale):
            scale = to_native_array(name, scale, "global_scale")
        if not c.fk_is_real(code_of(dtype_of(scale))):
            raise TypeError(f"global_scale must be a real number, not {scale.dtype}")
        if is_gpu_array(scale):
            return readable(call, context, scale, c.FK_FLOAT32)
        scale = float(scale.reshape(()))
    params_of(call).global_scale = <float><double>scale
    if not fk_is_valid_global_scale(params_of(call).global_scale):
        raise ValueError(f"global_scale must be a finite float32 of at least 2**-120, not {scale}")
    return None


cdef int add_global_scale(Call *call, scale) except -1:
    """Adds a scale on a GPU as the last input, unless it is None."""
    cdef c.fk_array array
    if scale is not None:
        array = describe(scale)
        array.ndim = 0
        call.frame.inputs[call.frame.n_in] = with_leading_axes(call, array)
        call.frame.n_in += 1
    return 0


cdef object copy_signs(InteropContext context, signs):
    """Returns a float32 copy for the result to keep, in the signs' own framework if it can."""
    cdef c.fk_call frame
    cdef c.fk_array given = describe(signs)
    if type(signs) is not ArrayView or is_gpu_array(signs) != is_on_gpu(context):
        return cast_copy(None, given, c.FK_FLOAT32)
    result = context.allocate(FLOAT32, 1, given.shape, NULL)
    start_copy(&frame, context, describe(result), given).params.copy.is_cast = True
    run_frame(&frame)
    return result


cdef int use_signs(Call *call, signs) except -1:
    cdef c.fk_array array = describe(signs)
    params_of(call).rotation.signs = array.data
    params_of(call).rotation.signs_length = array.shape[0]
    return 0


# ---- The operations ----

cdef Encoding read_arguments(str name, const Arguments *given):
    return read_encoding(name, <object>given.format, <object>given.block, <object>given.rotate,
                         <object>given.signs, <object>given.matrix, <object>given.scale_rule,
                         <object>given.global_scale, <object>given.swizzle)


@cython.final
cdef class Quantize(Op):
    def __init__(self):
        self.name, self.use = "quantize", READ
        self.n_arguments, self.n_array_arguments = sizeof(Arguments) // sizeof(PyObject *), 3

    cdef object run(self, Call *call, InteropContext context, x, out):
        cdef const Arguments *given = <Arguments *>call.arguments
        cdef Encoding encoding = read_arguments(self.name, given)
        if not is_array(x):
            x = to_plain(x, self.name, "x")
            keep_alive(call, x)
        cdef c.fk_call *frame = start_frame(call.frame, FK_QUANTIZE, context)
        cdef c.fk_array *values = &frame.inputs[0]
        values[0] = describe_operand(call, x)
        check_values(self.name, dtype_of(x), values.ndim)
        shape = cnp.PyArray_IntTupleFromIntp(values.ndim, <cnp.npy_intp *>values.shape)
        signs, matrix, scale = <object>given.signs, <object>given.matrix, <object>given.global_scale
        _base_owner = start_params(self.name, call, encoding, values.shape, matrix)
        cdef fk_quantize_params *params = params_of(call)
        params.is_swapped = accept_swapped_items(values, x)
        if values.dtype == c.FK_BYTES:
            to_native_array(self.name, x, "x")  # This raises the error for a GPU's array.
        if matrix is not None and not isinstance(matrix, str):
            matrix = to_native_array(self.name, matrix, "matrix").real.astype(np.int8)

        codes = new_part(context, encoding.format.codes_dtype, encoding.codes_shape(shape))
        scales = new_part(context, encoding.format.scales_dtype, encoding.scales_shape(shape))
        frame.outputs[FK_CODES] = describe(codes)
        frame.outputs[FK_SCALES] = with_leading_axes(call, describe(scales))
        frame.n_out += params.scale_type != FK_NO_SCALES
        if signs is not None:
            signs = copy_signs(context, read_signs(
                self.name, &params.rotation, context, signs, shape[-1], "rotation"))
            use_signs(call, signs)
        if scale is not None:
            scale = read_global_scale(self.name, call, context, scale)
            add_global_scale(call, scale)
        global_scale = None
        if params.scale_type == FK_E4M3_SCALES:
            global_scale = new_part(context, FLOAT32, ())
            frame.outputs[FK_GLOBAL_SCALE] = with_leading_axes(call, describe(global_scale))
            frame.n_out += 1
            if not is_on_gpu(context):  # An empty array is never offloaded, nor is its scale.
                (<float *>frame.outputs[FK_GLOBAL_SCALE].data)[0] = (
                    params.global_scale or fk_global_scale_for(0))
        return submit(self, call, Quantized(
            codes, scales, global_scale, encoding.format.name, params.block, encoding.rotate, signs,
            matrix, encoding.swizzle))

    cdef tuple parts_of(self, q):
        return q.codes, q.scales, q.global_scale

    cdef object export(self, InteropContext context, q):
        if context.framework.kind == JAX:
            tracer_of(context)  # It teaches JAX to pass a Quantized to a compiled function.
        has_foreign_signs = type(q.signs) is ArrayView
        codes, scales, global_scale, signs = context.close(
            (q.codes, q.scales, q.global_scale, q.signs if has_foreign_signs else None))
        return Quantized(codes, scales, global_scale, q.format, q.block, q.rotate,
                         signs if has_foreign_signs else q.signs, q.matrix, q.swizzle)

    cdef object lazy(self, x, out, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        cdef Encoding encoding = read_arguments(self.name, given)
        check_values(self.name, x.dtype, x.ndim)
        return quantize_lazily(self.function, x, encoding, <object>given.scale_rule,
                               <object>given.signs, <object>given.matrix,
                               <object>given.global_scale)

    cdef object trace(self, tracer, x, void *arguments):
        cdef const Arguments *given = <Arguments *>arguments
        return primitive.quantize(
            tracer, x, <object>given.format, <object>given.block, <object>given.rotate,
            <object>given.signs, <object>given.matrix, <object>given.scale_rule,
            <object>given.global_scale, <object>given.swizzle)

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        """For the codes, the scales and, if the format has one, the global scale."""
        cdef Encoding encoding = read_arguments(self.name, <Arguments *>arguments)
        check_values(self.name, dtype, ndim)
        leading = [InputAxis(axis) for axis in range(ndim - 1)]
        return [
            ResultSpec(encoding.format.codes_dtype,
                       [*leading, lambda shape: encoding.codes_shape(shape)[-1]]),
            ResultSpec(encoding.format.scales_dtype,
                       [*leading * (not encoding.swizzle),
                        lambda shape: encoding.scales_shape(shape)[-1]]),
            *[ResultSpec(FLOAT32, [])] * (encoding.format.scale_type == FK_E4M3_SCALES)]


cdef object read_dtype(void *arguments):
    dtype = as_dtype(<object>(<PyObject **>arguments)[0])
    if not c.fk_is_float(code_of(dtype)):
        raise TypeError(f"dequantize gives real floats in native byte order, not {dtype}")
    return dtype


cdef int refuse_input(value) except -1:
    raise TypeError(f"dequantize takes a Quantized, not a {type(value).__name__}; build one from "
                    "the codes and scales")


@cython.final
cdef class Dequantize(Op):
    def __init__(self):
        self.name, self.use, self.n_arguments = "dequantize", READ, 1

    cdef tuple arrays_in(self, q):
        if not isinstance(q, Quantized):
            refuse_input(q)
        return q.codes, q.scales, q.global_scale, q.signs, q.matrix

    cdef object run(self, Call *call, InteropContext context, codes, out):
        if call.record == NULL:
            refuse_input(codes)
        q, dtype = <object>call.record, read_dtype(call.arguments)
        cdef Encoding encoding = encoding_of(q)
        codes, scales = import_array(self.name, context, codes, "codes"), q.scales
        if scales is not None:
            scales = import_array(self.name, context, scales, "scales")
            if is_gpu_array(scales) != is_gpu_array(codes):
                raise ValueError("the arrays are on different devices: scales on the cpu, and "
                                 f"codes on cuda:{context.place.gpu}")
        values_shape = encoding.check_parts(codes, scales)
        cdef c.fk_call *frame = start_frame(call.frame, FK_DEQUANTIZE, context)
        cdef int axis, ndim = len(values_shape)
        cdef ptrdiff_t *shape = take_words(call, ndim)
        for axis in range(ndim):
            shape[axis] = values_shape[axis]
        frame.inputs[FK_CODES].ndim = ndim
        _base_owner = start_params(self.name, call, encoding, shape, q.matrix)
        if out is None:
            if context is None and type(dtype) is ExtensionDType:
                dtype = numpy_dtype(dtype)
            out = allocate(context, dtype, ndim, shape, NULL)
        frame.outputs[0] = describe_out(self.name, call, out, shape, dtype)

        codes = readable(call, context, codes, code_of(encoding.format.codes_dtype))
        frame.inputs[FK_CODES] = describe_operand(call, codes)
        if encoding.format.scale_type != FK_NO_SCALES:
            scales = readable(call, context, scales, code_of(encoding.format.scales_dtype))
            frame.inputs[FK_SCALES] = with_leading_axes(call, describe(scales))
            frame.n_in += 1
        if q.signs is not None:
            signs = read_signs(self.name, &params_of(call).rotation, context, q.signs,
                               shape[ndim - 1], "rotation")
            signs = readable(call, context, signs, c.FK_FLOAT32)
            use_signs(call, signs)
        if q.global_scale is not None:
            scale = read_global_scale(self.name, call, context, q.global_scale)
            add_global_scale(call, scale)
        return submit(self, call, out)

    cdef object lazy(self, q, out, void *arguments):
        if out is not None:
            raise TypeError("a Dask array gives a lazy result, which cannot be written to out")
        return dequantize_lazily(self.function, q, numpy_dtype(read_dtype(arguments)))

    cdef object trace(self, tracer, q, void *arguments):
        return primitive.dequantize(tracer, q, read_dtype(arguments))

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        """The input's shape is the one that Encoding.check_parts returns."""
        return [ResultSpec(read_dtype(arguments), [InputAxis(axis) for axis in range(ndim)])]
