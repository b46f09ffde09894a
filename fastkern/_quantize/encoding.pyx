"""The formats, their options, and the shapes and dtypes of their parts. The call frame, Dask and
PyTorch all take these rules from here. No length is converted to an integer, so PyTorch's symbolic
sizes pass through."""

cimport cython
cimport numpy as cnp

from fastkern._core cimport call as c
from fastkern._core.dtypes cimport as_dtype, code_of, dtype_of_code, is_swapped
from fastkern._hadamard.frame cimport check_matrix_name
from fastkern._hadamard.rules cimport read_choice, read_length
from fastkern._quantize.params cimport (
    FK_E2M1_CODES, FK_E4M3_CODES, FK_E4M3_SCALES, FK_E8M0_SCALES, FK_EVEN, FK_FLOAT32_SCALES,
    FK_FLOOR, FK_INT4_CODES, FK_INT8_CODES, FK_NO_SCALES, FK_RCEIL, FK_SIGN_CODES,
    FK_SWIZZLE_COLUMNS, FK_SWIZZLE_ROWS, fk_code_bits)

import math

import numpy as np

cnp.import_array()

SWIZZLE_ROWS, SWIZZLE_COLUMNS = FK_SWIZZLE_ROWS, FK_SWIZZLE_COLUMNS


@cython.final
cdef class Format:
    """A default block of None is a whole row. Only a format with float32 scales takes another."""

    def __cinit__(self, str name, fk_code_type code_type, fk_scale_type scale_type, default_block):
        self.name, self.code_type, self.scale_type = name, code_type, scale_type
        self.default_block, self.items_per_byte = default_block, 8 // fk_code_bits(code_type)
        self.codes_dtype = dtype_of_code(c.FK_INT8 if code_type == FK_INT8_CODES else c.FK_UINT8)
        self.scales_dtype = dtype_of_code(
            c.FK_UINT8 if scale_type in (FK_E8M0_SCALES, FK_E4M3_SCALES) else c.FK_FLOAT32)


cdef tuple FORMATS = (
    Format("int8", FK_INT8_CODES, FK_FLOAT32_SCALES, None),
    Format("int4", FK_INT4_CODES, FK_FLOAT32_SCALES, 128),
    Format("fp8", FK_E4M3_CODES, FK_FLOAT32_SCALES, None),
    Format("mxfp8", FK_E4M3_CODES, FK_E8M0_SCALES, 32),
    Format("mxfp4", FK_E2M1_CODES, FK_E8M0_SCALES, 32),
    Format("nvfp4", FK_E2M1_CODES, FK_E4M3_SCALES, 16),
    Format("sign", FK_SIGN_CODES, FK_NO_SCALES, 8),
)
cdef dict FORMAT_POSITIONS = {format.name: position for position, format in enumerate(FORMATS)}
DEFAULT_BLOCKS = {format.name: format.default_block for format in FORMATS}
cdef dict SCALE_RULES = {"rceil": FK_RCEIL, "floor": FK_FLOOR, "even": FK_EVEN}


cdef tuple with_last_length(shape, length):
    # With a starred item, Cython 3.3 frees `length` twice if it runs out of memory.
    return tuple(shape[:-1]) + (length,)


cdef int check_dtype(part, str what, Format format, expected) except -1:
    dtype = as_dtype(part.dtype)
    if code_of(dtype) == code_of(expected):
        return 0
    advice = (f"; view their bytes as {expected}" if expected.itemsize == 1
              else f"; convert them to {expected}")
    raise TypeError(f"the {what} of {format.name} must be {expected}, not {dtype}{advice}")


@cython.final
cdef class Encoding:
    """A format with its options, once they have been checked."""

    cpdef object block_for(self, length):
        """Checks that the options suit a last axis of this length, and returns the block."""
        cdef Format format = self.format
        if self.block is not None and length % self.block:
            advice = "choose another block, or " * (format.scale_type == FK_FLOAT32_SCALES)
            raise ValueError(
                f"{format.name}'s block of {self.block} does not divide the last axis's length "
                f"{length}; {advice}pad the rows to {length + -length % self.block}")
        if self.rotate is not None and length % self.rotate:
            raise ValueError(
                f"rotate={self.rotate} does not divide the last axis's length {length}; choose a "
                f"divisor, or pad the rows to {length + -length % self.rotate}")
        return self.block if self.block is not None else length if length != 0 else 1

    cpdef tuple codes_shape(self, shape):
        """`shape` is that of the values."""
        self.block_for(shape[-1])
        return with_last_length(shape, shape[-1] // self.format.items_per_byte)

    cpdef tuple scales_shape(self, shape):
        columns = 0 if self.format.scale_type == FK_NO_SCALES else (
            shape[-1] // self.block_for(shape[-1]))
        if not self.swizzle:
            return with_last_length(shape, columns)
        rows = math.prod(shape[:-1])
        return ((rows + -rows % FK_SWIZZLE_ROWS) * (columns + -columns % FK_SWIZZLE_COLUMNS),)

    cpdef tuple check_parts(self, codes, scales):
        """Checks the dtypes and shapes of two arrays. Returns the shape of their values."""
        cdef Format format = self.format
        check_dtype(codes, "codes", format, format.codes_dtype)
        shape = tuple(codes.shape)
        if not shape:
            raise ValueError("the codes must have at least one axis")
        shape = with_last_length(shape, shape[-1] * format.items_per_byte)
        expected = self.scales_shape(shape)
        if scales is None and format.scale_type == FK_NO_SCALES:
            return shape
        if scales is None:
            raise TypeError(f"{format.name} needs scales of shape {expected}, not None")
        check_dtype(scales, "scales", format, format.scales_dtype)
        if tuple(scales.shape) != expected:
            raise ValueError(
                f"the scales have shape {tuple(scales.shape)}, but {format.name} codes of shape "
                f"{tuple(codes.shape)} need {expected} with block={self.block_for(shape[-1])} and "
                f"swizzle={self.swizzle}")
        return shape


cdef int refuse_option(Format format, str option, str takers) except -1:
    raise ValueError(f"{format.name} takes no {option}; that option is for {takers}")


cdef object read_block(str name, Format format, block):
    if block is None:
        return format.default_block
    block = read_length(name, "a block", block)
    if format.scale_type != FK_FLOAT32_SCALES and block != format.default_block:
        raise ValueError(f"{format.name} has a fixed block of {format.default_block}, not {block}")
    if block % format.items_per_byte:
        raise ValueError(f"{format.name} packs two items into a byte, so its block must be even, "
                         f"not {block}")
    return block


cpdef Encoding read_encoding(str name, format, block, rotate, signs, matrix, scale_rule,
                             global_scale, swizzle):
    """Of `signs` and `global_scale`, it checks only whether they may be given."""
    cdef Encoding encoding = Encoding.__new__(Encoding)
    cdef Format found = FORMATS[read_choice(FORMAT_POSITIONS, "format", format)]
    encoding.format, encoding.block = found, read_block(name, found, block)
    encoding.scale_rule = <fk_scale_rule>read_choice(SCALE_RULES, "scale_rule", scale_rule)
    if not isinstance(swizzle, (bool, np.bool_)) and (type(swizzle) is not int or swizzle >> 1):
        raise TypeError(f"swizzle must be True or False, not {swizzle!r}")
    encoding.swizzle = swizzle
    if encoding.scale_rule != FK_RCEIL and found.scale_type != FK_E8M0_SCALES:
        refuse_option(found, "scale_rule", "mxfp8 and mxfp4")
    if global_scale is not None and found.scale_type != FK_E4M3_SCALES:
        refuse_option(found, "global_scale", "nvfp4")
    if swizzle and found.scales_dtype.itemsize != 1:
        refuse_option(found, "swizzle", "mxfp8, mxfp4 and nvfp4")
    if isinstance(rotate, (bool, np.bool_)):
        raise TypeError(f"rotate must be the rotation's length or None, not {rotate}")
    if rotate is not None:
        encoding.rotate = read_length(name, "a rotate", rotate)
    elif signs is not None or matrix is not None:
        raise ValueError(f"{'matrix' if signs is None else 'signs'} needs rotate, which is the "
                         "length of the rotation")
    if matrix is not None:
        check_matrix_name(name, matrix, False)
    return encoding


cpdef Encoding encoding_of(q):
    """Checks the options of a Quantized."""
    cdef Encoding encoding = read_encoding("dequantize", q.format, q.block, q.rotate, q.signs,
                                           q.matrix, "rceil", q.global_scale, q.swizzle)
    if q.global_scale is None and encoding.format.scale_type == FK_E4M3_SCALES:
        raise ValueError("nvfp4 needs a global_scale; give 1.0 for codes that were made without")
    return encoding


cdef int check_values(str name, dtype, int ndim) except -1:
    """For the input of quantize."""
    if not c.fk_is_float(code_of(dtype.newbyteorder("=") if is_swapped(dtype) else dtype)):
        raise TypeError(f"{name} takes real floats of at most 64 bits, not {dtype}; convert the "
                        "array to float32")
    if ndim == 0:
        raise ValueError(f"{name} works along the last axis, and this array has no axes")
    return 0
