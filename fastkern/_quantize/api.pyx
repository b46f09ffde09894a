"""The public functions quantize and dequantize."""

cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._driver.driver cimport apply
from fastkern._quantize.frame cimport Arguments, Dequantize, Quantize

import numpy as np

from fastkern._driver.driver import implements

cnp.import_array()

cdef Quantize QUANTIZE = Quantize()
cdef Dequantize DEQUANTIZE = Dequantize()


@implements(QUANTIZE)
def quantize(x, format, *, block=None, rotate=None, signs=None, matrix=None, scale_rule="rceil",
             global_scale=None, swizzle=False):
    """Encode an array as codes of 8 bits or fewer, with a scale for each block of items.

    The rotation, the scaling, the rounding and the packing happen in one pass over the input. Codes
    round to nearest, with ties to even, and saturate. A block that holds a NaN or an infinity gets
    a scale of NaN, and codes of 0.

    Parameters
    ----------
    x : array_like
        The input, of a real floating dtype. It may also be another framework's array, on the CPU or
        on a GPU. The work is done in float32, so float64 is first rounded to that.
    format : {"int8", "int4", "fp8", "mxfp8", "mxfp4", "nvfp4", "sign"}
        The first three have a float32 scale for each block. The MX formats have a power of two for
        each 32 items, and "nvfp4" has a float8 scale for each 16. "sign" has no scales, and keeps
        one bit for each item, which is 1 if the item is above zero.
    block : int, optional
        The number of adjacent items on the last axis that share a float32 scale. The default is a
        whole row, or 128 for "int4", whose block has to be even.
    rotate : int, optional
        If given, each run of this many items on the last axis is first replaced by its orthonormal
        Hadamard transform, which spreads outliers. It is any length that `fwht` supports.
    signs : array_like, optional
        A real vector, as long as the last axis or as `rotate`, that multiplies the input before the
        rotation. Random values of 1 and -1 make the rotation random.
    matrix : None, "quarot", "kronecker" or array_like, optional
        The base matrix of the rotation, as in `fwht`.
    scale_rule : {"rceil", "floor", "even"}, optional
        How an MX format chooses its power of two. "rceil" takes the least under which no item
        saturates. "floor" is the rule of the OCP specification, and uses the exponent of the
        block's largest magnitude. "even" first rounds that magnitude to the codes' precision.
    global_scale : float or array, optional
        For "nvfp4", the factor that multiplies every scale. It is finite, and at least 2**-120. By
        default it is found from the largest magnitude, which takes one more pass over the input. It
        may be on the input's GPU, where an invalid value makes every scale NaN.
    swizzle : bool, optional
        For the MX formats and "nvfp4", whether to store the scales in the tiles of 128 rows and 4
        columns that block-scaled matrix products on Blackwell GPUs read.

    Returns
    -------
    Quantized
        The codes and scales in C order, as the same kind of array as `x`, with the options that
        decoding needs.

    Raises
    ------
    ValueError
        If the block or the rotation does not divide the last axis, or if the format lacks an option
        that was given.
    TypeError
        If the input is not of a real floating dtype.

    See Also
    --------
    dequantize : The inverse.
    fwht : The rotation alone.

    Examples
    --------
    >>> q = fk.quantize(np.float32([[1, -2, 0.5, 254]]), "int8")
    >>> q.codes, q.scales
    (array([[  0,  -1,   0, 127]], dtype=int8), array([[2.]], dtype=float32))
    """
    cdef Arguments arguments = Arguments(
        <PyObject *>signs, <PyObject *>matrix, <PyObject *>global_scale, <PyObject *>format,
        <PyObject *>block, <PyObject *>rotate, <PyObject *>scale_rule, <PyObject *>swizzle)
    return apply(QUANTIZE, x, None, &arguments)


@implements(DEQUANTIZE)
def dequantize(q, dtype=np.float32, *, out=None):
    """Decode a quantised array, and undo its rotation.

    The values are computed in float32, and rounded once to `dtype`. No format holds an infinity, so
    a value beyond the range of `dtype` becomes its largest finite one. "sign" decodes to 1 and -1.

    Parameters
    ----------
    q : Quantized
        The result of `quantize`, or one that was built from another library's codes and scales.
    dtype : dtype, optional
        The result's dtype, which is a real floating one.
    out : ndarray, optional
        An array of the result's shape and dtype to write into.

    Returns
    -------
    ndarray
        The values, as the same kind of array as the codes. It is `out` if that was given.

    Raises
    ------
    ValueError
        If the parts of `q` disagree in shape, or are on different devices.
    TypeError
        If the codes or the scales do not have the format's dtype.

    See Also
    --------
    quantize : The inverse.

    Examples
    --------
    >>> fk.dequantize(fk.quantize(np.float32([1, -2, 0.5, 254]), "int8"))
    array([  0.,  -2.,   0., 254.], dtype=float32)
    """
    cdef PyObject *argument = <PyObject *>dtype
    return apply(DEQUANTIZE, q, out, &argument)
