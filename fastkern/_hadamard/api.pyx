"""The public functions for the Walsh-Hadamard transform, with the conventions of numpy.fft."""

cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._core.call cimport FK_MAX_DIMS
from fastkern._driver.driver cimport apply
from fastkern._hadamard.frame cimport Arguments, Transform
from fastkern._hadamard.rules cimport read_length

from itertools import islice

import numpy as np

from fastkern._core import runtime
from fastkern._driver.driver import implements

cnp.import_array()


cdef inline object transform(Transform op, x, n, axis, norm, order, scale, signs, block, matrix,
                             dtype, out):
    cdef Arguments arguments = Arguments(
        <PyObject *>signs, <PyObject *>matrix, <PyObject *>scale, <PyObject *>n, <PyObject *>axis,
        <PyObject *>norm, <PyObject *>order, <PyObject *>block, <PyObject *>dtype)
    return apply(op, x, out, &arguments)


cdef tuple one_per_axis(values, str what):
    if values is None:
        return None
    cdef tuple items = tuple(islice(values, FK_MAX_DIMS + 1))
    if len(items) > FK_MAX_DIMS:
        raise ValueError(f"{what} has more than {FK_MAX_DIMS} items, the most axes of any array")
    return items


cdef object transform_axes(Transform op, x, s, axes, norm, order, matrix, dtype, out):
    return transform(op, x, one_per_axis(s, "s"), one_per_axis(axes, "axes"), norm, order, None,
                     None, None, matrix, dtype, out)


cdef Transform FWHT = Transform("fwht")


@implements(FWHT)
def fwht(x, n=None, axis=-1, norm=None, *, order="natural", scale=None, signs=None, block=None,
         matrix=None, dtype=None, out=None):
    """Compute the Walsh-Hadamard transform along one axis.

    Each vector along the axis is multiplied by a Hadamard matrix, whose entries are 1 and -1.

    Parameters
    ----------
    x : array_like
        The input, of a bool, integer, float or complex dtype. It may also be another framework's
        array, on the CPU or on a GPU. It is not changed, unless it is also `out`.
    n : int, optional
        The length of the transform. The axis is first cut, or padded with zeros, to this length.
    axis : int, optional
        The axis to transform. The default is the last.
    norm : {None, "backward", "ortho", "forward"}, optional
        The scaling, as in `numpy.fft`. None and "backward" leave the result unscaled, "ortho"
        divides it by the square root of the length, and "forward" divides it by the length.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the output coefficients are arranged. "natural" and "hadamard" both mean the order of
        Sylvester's matrix. "sequency" sorts them by their number of sign changes, like frequency
        in an FFT, and "dyadic" is Paley's order. The last two need a power of two and the built-in
        matrix.
    scale : float, optional
        A factor that multiplies the result, in addition to `norm`.
    signs : array_like, optional
        A real vector, as long as the axis or as `block`, that multiplies the input. Random signs
        make the transform a random rotation. A bool vector is refused.
    block : int, optional
        If given, each run of this many items along the axis is transformed separately.
    matrix : None, "quarot", "kronecker" or array_like, optional
        The base matrix of order m, for a length m * 2**k. None selects the matrices of MLX and
        fast-hadamard-transform, and "quarot" selects those of QuaRot. "kronecker" selects a
        product of small matrices, which is faster where m is large and exists for more lengths.
        An array is your own Hadamard matrix, of order at most 1024.
    dtype : dtype, optional
        The result's dtype. By default, floats and complex numbers keep their dtype, except that
        float8 gives float32. Integers give int64, or float64 if the result is divided, scaled, or
        multiplied by floating-point signs.
    out : ndarray, optional
        An array of the result's shape and dtype to write into. It may be `x`, or overlap `x`.

    Returns
    -------
    ndarray
        The coefficients, as the same kind of array as `x`. It is `out` if that was given.

    Raises
    ------
    ValueError
        If no Hadamard matrix of the length can be built, in which case the message names lengths
        that work. Also if an integer result dtype cannot hold an input or a divided result.

    See Also
    --------
    ifwht : The inverse transform.
    fwhtn : The transform along several axes.
    hadamard : The matrix that this function multiplies by.

    Examples
    --------
    The coefficients of a pair are its sum and its difference.

    >>> fk.fwht(np.array([5, 3]))
    array([8, 2])
    >>> fk.fwht(np.ones(4), norm="ortho")
    array([2., 0., 0., 0.])
    """
    return transform(FWHT, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


cdef Transform IFWHT = Transform("ifwht", inverse=True)


@implements(IFWHT)
def ifwht(x, n=None, axis=-1, norm=None, *, order="natural", scale=None, signs=None, block=None,
          matrix=None, dtype=None, out=None):
    """Compute the inverse Walsh-Hadamard transform along one axis.

    This undoes `fwht` if it gets the same arguments, the signs are 1 and -1, and there is no scale.
    With an integer `dtype`, the division by the length is the floor division of the exact sum.

    Parameters
    ----------
    x : array_like
        The input, of a bool, integer, float or complex dtype. It may also be another framework's
        array, on the CPU or on a GPU. It is not changed, unless it is also `out`.
    n : int, optional
        The length of the transform. The axis is first cut, or padded with zeros, to this length.
    axis : int, optional
        The axis to transform. The default is the last.
    norm : {None, "backward", "ortho", "forward"}, optional
        The scaling, as in `numpy.fft`. None and "backward" divide the result by the length,
        "ortho" divides it by the square root of the length, and "forward" leaves it unscaled.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the input coefficients are arranged. "natural" and "hadamard" both mean the order of
        Sylvester's matrix. "sequency" sorts them by their number of sign changes, like frequency
        in an FFT, and "dyadic" is Paley's order. The last two need a power of two and the built-in
        matrix.
    scale : float, optional
        A factor that multiplies the result, in addition to `norm`.
    signs : array_like, optional
        A real vector, as long as the axis or as `block`, that multiplies the result. Random signs
        make the transform a random rotation. A bool vector is refused.
    block : int, optional
        If given, each run of this many items along the axis is transformed separately.
    matrix : None, "quarot", "kronecker" or array_like, optional
        The base matrix of order m, for a length m * 2**k. None selects the matrices of MLX and
        fast-hadamard-transform, and "quarot" selects those of QuaRot. "kronecker" selects a
        product of small matrices, which is faster where m is large and exists for more lengths.
        An array is your own Hadamard matrix, of order at most 1024.
    dtype : dtype, optional
        The result's dtype. By default, floats and complex numbers keep their dtype, except that
        float8 gives float32. Integers give int64, or float64 if the result is divided, scaled, or
        multiplied by floating-point signs.
    out : ndarray, optional
        An array of the result's shape and dtype to write into. It may be `x`, or overlap `x`.

    Returns
    -------
    ndarray
        The restored values, as the same kind of array as `x`. It is `out` if that was given.

    Raises
    ------
    ValueError
        If no Hadamard matrix of the length can be built, in which case the message names lengths
        that work. Also if an integer result dtype cannot hold an input or a divided result.

    See Also
    --------
    fwht : The forward transform.
    ifwhtn : The inverse transform along several axes.

    Examples
    --------
    >>> fk.ifwht(np.array([8, 2]), dtype=np.int64)
    array([5, 3])
    """
    return transform(IFWHT, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


cdef Transform FWHTN = Transform("fwhtn", several_axes=True)


@implements(FWHTN)
def fwhtn(x, s=None, axes=None, norm=None, *, order="natural", matrix=None, dtype=None, out=None):
    """Compute the Walsh-Hadamard transform along several axes.

    The result is scaled and rounded once. For `norm`, the length is the product of the lengths.

    Parameters
    ----------
    x : array_like
        The input, of a bool, integer, float or complex dtype. It may also be another framework's
        array, on the CPU or on a GPU. It is not changed, unless it is also `out`.
    s : sequence of ints, optional
        The length to cut or pad each of `axes` to. A length of -1 leaves the axis as it is.
    axes : sequence of ints, optional
        The distinct axes to transform. The default is all axes, or the last ``len(s)``.
    norm : {None, "backward", "ortho", "forward"}, optional
        The scaling, as in `numpy.fft`. None and "backward" leave the result unscaled, "ortho"
        divides it by the square root of the length, and "forward" divides it by the length.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the output coefficients are arranged. "natural" and "hadamard" both mean the order of
        Sylvester's matrix. "sequency" sorts them by their number of sign changes, like frequency
        in an FFT, and "dyadic" is Paley's order. The last two need a power of two and the built-in
        matrix.
    matrix : {None, "quarot", "kronecker"}, optional
        The base matrices of the axes whose lengths are no powers of two, as in `fwht`.
    dtype : dtype, optional
        The result's dtype. By default, floats and complex numbers keep their dtype, except that
        float8 gives float32. Integers give int64, or float64 if the result is divided, scaled, or
        multiplied by floating-point signs.
    out : ndarray, optional
        An array of the result's shape and dtype to write into. It may be `x`, or overlap `x`.

    Returns
    -------
    ndarray
        The coefficients, as the same kind of array as `x`. It is `out` if that was given.

    See Also
    --------
    ifwhtn : The inverse transform.
    fwht : The transform along one axis, which has more options.

    Examples
    --------
    The first coefficient is the sum of all items.

    >>> fk.fwhtn(np.array([[1, 2], [3, 4]]))
    array([[10, -2],
           [-4,  0]])
    """
    return transform_axes(FWHTN, x, s, axes, norm, order, matrix, dtype, out)


cdef Transform IFWHTN = Transform("ifwhtn", inverse=True, several_axes=True)


@implements(IFWHTN)
def ifwhtn(x, s=None, axes=None, norm=None, *, order="natural", matrix=None, dtype=None, out=None):
    """Compute the inverse Walsh-Hadamard transform along several axes.

    This undoes `fwhtn` if it gets the same arguments. For `norm`, the length is the product of the
    lengths.

    Parameters
    ----------
    x : array_like
        The input, of a bool, integer, float or complex dtype. It may also be another framework's
        array, on the CPU or on a GPU. It is not changed, unless it is also `out`.
    s : sequence of ints, optional
        The length to cut or pad each of `axes` to. A length of -1 leaves the axis as it is.
    axes : sequence of ints, optional
        The distinct axes to transform. The default is all axes, or the last ``len(s)``.
    norm : {None, "backward", "ortho", "forward"}, optional
        The scaling, as in `numpy.fft`. None and "backward" divide the result by the length,
        "ortho" divides it by the square root of the length, and "forward" leaves it unscaled.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the input coefficients are arranged. "natural" and "hadamard" both mean the order of
        Sylvester's matrix. "sequency" sorts them by their number of sign changes, like frequency
        in an FFT, and "dyadic" is Paley's order. The last two need a power of two and the built-in
        matrix.
    matrix : {None, "quarot", "kronecker"}, optional
        The base matrices of the axes whose lengths are no powers of two, as in `fwht`.
    dtype : dtype, optional
        The result's dtype. By default, floats and complex numbers keep their dtype, except that
        float8 gives float32. Integers give int64, or float64 if the result is divided, scaled, or
        multiplied by floating-point signs.
    out : ndarray, optional
        An array of the result's shape and dtype to write into. It may be `x`, or overlap `x`.

    Returns
    -------
    ndarray
        The restored values, as the same kind of array as `x`. It is `out` if that was given.

    See Also
    --------
    fwhtn : The forward transform.
    ifwht : The inverse transform along one axis, which has more options.

    Examples
    --------
    >>> fk.ifwhtn(np.array([[10, -2], [-4, 0]]))
    array([[1., 2.],
           [3., 4.]])
    """
    return transform_axes(IFWHTN, x, s, axes, norm, order, matrix, dtype, out)


cdef Transform HADAMARD = Transform("hadamard")


cdef object transform_columns(columns, order, matrix):
    return transform(
        HADAMARD, columns, None, 0, None, order, None, None, None, matrix, np.int32, None)


cdef bint holds_both_signs(dtype) except -1:
    stored = np.empty(2, dtype)
    try:
        stored[...] = np.array([1, -1], np.int32)
        return stored.astype(complex).tolist() == [1, -1]
    except (TypeError, ValueError):
        return False


def hadamard(n, dtype=int, *, order="natural", matrix=None):
    """Return the matrix H for which ``fwht(x)`` is ``H @ x``.

    For a power of two in natural order, this is the matrix of `scipy.linalg.hadamard`.

    Parameters
    ----------
    n : int
        The number of rows and of columns. It is any length that `fwht` supports.
    dtype : dtype, optional
        The result's dtype, which must be able to hold 1 and -1.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the rows are arranged, as in `fwht`.
    matrix : None, "quarot", "kronecker" or array_like, optional
        The base matrix for a length that is no power of two, as in `fwht`.

    Returns
    -------
    ndarray
        The matrix, of shape ``(n, n)``.

    See Also
    --------
    fwht : Multiplies by this matrix without building it.

    Examples
    --------
    In sequency order, row i changes its sign i times.

    >>> fk.hadamard(4, order="sequency")
    array([[ 1,  1,  1,  1],
           [ 1,  1, -1, -1],
           [ 1, -1, -1,  1],
           [ 1, -1,  1, -1]])
    """
    n = read_length("hadamard", "an order", n)
    if (n > 1 or matrix is not None) and not holds_both_signs(dtype):
        raise TypeError(f"hadamard needs a dtype that holds 1 and -1, such as int8, "
                        f"not {np.dtype(dtype)}")
    outer = runtime.push_overrides(device="cpu")
    try:
        # Transforming no columns checks the arguments before the result is allocated.
        transform_columns(np.empty((n, 0), np.int8), order, matrix)
        result = np.empty((n, n), dtype)
        # With a few columns at a time, a narrow dtype needs no wide temporary of the whole size.
        width = min(n, max(64, 2**20 // n))
        for start in range(0, n, width):
            columns = np.eye(n, min(width, n - start), -start, np.int8)
            result[:, start:start + width] = transform_columns(columns, order, matrix)
    finally:
        runtime.restore_overrides(outer)
    return result
