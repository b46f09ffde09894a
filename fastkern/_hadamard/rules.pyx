"""The rules for a transform's axes, scaling and dtypes. The call frame, Dask and PyTorch all take
them from here. In each function, `name` is the public function, for errors."""

cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport sqrt

from fastkern._core cimport call as c
from fastkern._core.dtypes cimport as_dtype, code_of, dtype_of_code
from fastkern._hadamard.params cimport fk_entries_per_byte

import numpy as np

cnp.import_array()

# Twice the power of the length that divides the forward transform.
cdef dict NORM_EXPONENTS_X2 = {"backward": 0, "ortho": 1, "forward": 2}


cdef int read_choice(dict choices, str what, value) except -1:
    if isinstance(value, str) and value in choices:
        return choices[value]
    raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


cdef ptrdiff_t read_length(str name, str what, value) except -1:
    value = PyNumber_Index(value)
    if value < 1:
        raise ValueError(f"{name} needs {what} of at least 1, not {value}")
    if value > PY_SSIZE_T_MAX:
        raise ValueError(f"{name} cannot hold {what} of {value}")
    return value


cdef int refuse_axis(axis, int ndim) except -1:
    raise np.exceptions.AxisError(axis, ndim)


def axis_position(axis, int ndim):
    return read_axis(axis, ndim)


cpdef list axes_and_lengths(lengths, axes, int ndim):
    """Pairs the `axes` and `s` of fwhtn. A length of None leaves the axis as it is."""
    if axes is None:
        axes = range(-(ndim if lengths is None else len(lengths)), 0)
    if lengths is None:
        return [(axis, None) for axis in axes]
    if len(lengths) != len(axes):
        raise ValueError(f"s has {len(lengths)} lengths, but axes has {len(axes)}")
    return [(axis, None if length == -1 else length) for axis, length in zip(axes, lengths)]


cpdef int check_signs_shape(shape, length, block, str block_name="block") except -1:
    """A shape of None is not known yet. `block` is None or 0 if the axis has no blocks."""
    if shape is not None and shape != (length,) and not (block and shape == (block,)):
        of_block = f" or the {block_name}'s {block}" if block else ""
        raise ValueError(f"signs must be a vector of the axis's length {length}{of_block}, "
                         f"not of shape {shape}")
    return 0


cpdef int norm_exponent_x2(norm, bint inverse) except -1:
    """Returns twice the power of the length that divides the result: 0, 1 or 2."""
    cdef int forward = 0 if norm is None else read_choice(NORM_EXPONENTS_X2, "norm", norm)
    return 2 - forward if inverse else forward


cpdef double norm_factor(int exponent_x2, double terms) noexcept:
    """`terms` is the number of terms in each sum, which is the product of the lengths."""
    return 1 if exponent_x2 == 0 else 1 / (sqrt(terms) if exponent_x2 == 1 else terms)


cdef object result_dtype(str name, source, dtype, int exponent_x2, scale, bint has_float_signs):
    """`source` is the input's dtype, and `dtype` is the argument of that name."""
    cdef fk_dtype source_code = code_of(source)
    cdef bint is_integer = c.fk_is_integer(source_code)
    if not c.fk_is_number(source_code):
        raise TypeError(f"{name} cannot transform {source}; convert it to a bool, integer, float "
                        "or complex type of at most 64 bits per part")
    if dtype is None and not is_integer:
        return dtype_of_code(c.FK_FLOAT32) if c.fk_dtype_size(source_code) == 1 else source
    if dtype is None:
        is_fractional = exponent_x2 != 0 or scale is not None or has_float_signs
        return dtype_of_code(c.FK_FLOAT64 if is_fractional else c.FK_INT64)
    result = as_dtype(dtype)
    cdef fk_dtype code = code_of(result)
    if code == c.FK_INT32 or code == c.FK_INT64:
        if not is_integer or has_float_signs:
            raise TypeError(f"dtype={result} needs integer input and signs; use a floating dtype")
        if exponent_x2 == 1 or scale is not None:
            raise ValueError(f"dtype={result} allows neither scale nor norm='ortho'; "
                             "use a floating dtype")
    elif not (c.fk_is_float(code) or c.fk_is_complex(code)) or c.fk_dtype_size(code) == 1:
        raise TypeError(f"{name} cannot give {result}; use int32, int64, or a float or complex "
                        "type of 16 to 64 bits per part, in native byte order")
    elif c.fk_is_complex(source_code) and not c.fk_is_complex(code):
        raise TypeError(f"dtype={result} would drop the imaginary part; transform x.real instead")
    return result


def entries_per_byte(int order):
    """How many entries of a base matrix's row are packed into each byte."""
    return fk_entries_per_byte(order)


def working_dtype(source, result):
    """The NumPy dtype that holds the intermediate values of a transform between these dtypes."""
    cdef fk_dtype code = code_of(as_dtype(result))
    cdef fk_dtype work = working_code(code_of(as_dtype(source).newbyteorder("=")), code)
    return dtype_of_code(c.fk_complex_dtype(work) if c.fk_is_complex(code) else work)
