"""The fast Walsh-Hadamard transform, with the conventions of numpy.fft."""

cimport numpy as cnp

from fastkern._core.call cimport FK_MAX_DIMS
from fastkern._driver.driver cimport Batch, answer, out_in_hand, take_up
from fastkern._interop.frameworks cimport is_dask_array
from fastkern._core.runtime cimport record_dask_route
from fastkern._interop.torch_tensors cimport TRANSFORMED
from fastkern._hadamard.frame cimport Transform, add_axis, read_length, run_transform, start_transform
from fastkern._interop.context cimport Visit, start_visit

from itertools import islice

import numpy as np

from fastkern._settings.config import config
from fastkern._interop.containers import with_attributes_of
from fastkern._hadamard.dask import transform_axes_lazily, transform_lazily

cnp.import_array()


cdef inline answer_like(Batch batch, Visit visit, x, out, result):
    if visit is None and out is None and not cnp.PyArray_CheckExact(x):
        return with_attributes_of(x, result)
    return answer(batch, visit, result)


cdef tuple one_per_axis(values, str what):
    if values is None:
        return None
    cdef tuple items = tuple(islice(values, FK_MAX_DIMS + 1))
    if len(items) > FK_MAX_DIMS:
        raise ValueError(f"{what} has more than {FK_MAX_DIMS} items, the most axes of any array")
    return items


cdef transform_one(const char *name, bint inverse, Batch batch, x, n, axis, norm, order, scale,
                   signs, block, matrix, dtype, out):
    cdef Transform t
    cdef Py_ssize_t i
    if type(x) is Batch and batch is None:
        batch = <Batch>x
        for i in range(batch.count):
            x = take_up(batch, i)
            batch.results[i] = transform_one(name, inverse, batch, x, n, axis, norm, order, scale,
                                             signs, block, matrix, dtype, out_in_hand(batch))
        batch.run()
        return batch.finish()
    if not cnp.PyArray_CheckExact(x) and is_dask_array(x):
        result = transform_lazily(x, inverse, n, axis, out, norm=norm, order=order, scale=scale,
                                  signs=signs, block=block, matrix=matrix, dtype=dtype)
        record_dask_route()
        return result
    cdef Visit visit = start_visit(x, out)
    if visit is not None:
        x, out = visit.borrow_both(x, TRANSFORMED, out)
    array = start_transform(&t, name, visit, x, inverse)
    add_axis(&t, axis, n)
    if block is not None:
        t.call.hadamard.block = read_length(&t, "a block", block)
    result = run_transform(&t, batch, visit, array, norm, order, scale, signs, matrix, dtype, out)
    return answer_like(batch, visit, x, out, result)


cdef transform_many(const char *name, bint inverse, Batch batch, x, s, axes, norm, order, dtype,
                    out):
    cdef Transform t
    cdef Py_ssize_t i
    s, axes = one_per_axis(s, "s"), one_per_axis(axes, "axes")
    if type(x) is Batch and batch is None:
        batch = <Batch>x
        for i in range(batch.count):
            x = take_up(batch, i)
            batch.results[i] = transform_many(
                name, inverse, batch, x, s, axes, norm, order, dtype, out_in_hand(batch))
        batch.run()
        return batch.finish()
    if not cnp.PyArray_CheckExact(x) and is_dask_array(x):
        result = transform_axes_lazily(
            x, inverse, s, axes, out, norm=norm, order=order, dtype=dtype)
        record_dask_route()
        return result
    cdef Visit visit = start_visit(x, out)
    if visit is not None:
        x, out = visit.borrow_both(x, TRANSFORMED, out)
    array = start_transform(&t, name, visit, x, inverse)
    axes = tuple(range(-(t.call.input.ndim if s is None else len(s)), 0) if axes is None else axes)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s has {len(s)} lengths, but axes has {len(axes)}")
    for i in range(len(axes)):
        add_axis(&t, axes[i], None if s is None or s[i] == -1 else s[i])
    result = run_transform(&t, batch, visit, array, norm, order, None, None, None, dtype, out)
    return answer_like(batch, visit, x, out, result)


def fwht(x, n=None, axis=-1, norm=None, *, order="natural", scale=None, signs=None, block=None,
         matrix=None, dtype=None, out=None):
    """Compute the Walsh-Hadamard transform along one axis.

    Parameters
    ----------
    x : array_like
        Bool, integer, float or complex. It is not changed, unless it is `out`.
    n : int, optional
        The axis is first cut, or padded with zeros, to this length.
    axis : int
    norm : {None, "backward", "ortho", "forward"}
        As in `numpy.fft`: the result is unscaled, or divided by the square root of the length, or
        by the length.
    order : {"natural", "hadamard", "sequency", "dyadic"}
        Of the coefficients. The first two are the same; the others need a power of two, and no
        matrix of your own.
    scale : float, optional
        Multiplies the result, on top of `norm`.
    signs : array_like, optional
        A real vector as long as the axis or as `block`, which multiplies the input. Not bool.
    block : int, optional
        Transform each run of this many items on its own.
    matrix : None, "quarot" or array_like
        H_m, for a length m * 2**k: that of MLX and fast-hadamard-transform, that of QuaRot, or
        your own of order at most 1024.
    dtype : dtype, optional
        Of the result. By default floats and complex numbers keep theirs. Integers give int64, or
        float64 once a norm, a scale or floating signs apply.
    out : ndarray, optional
        Of the result's shape and dtype. It may be `x`, or overlap it.

    Returns
    -------
    ndarray

    Raises
    ------
    ValueError
        If no Hadamard matrix of that length can be built. The message names lengths that work.
        Also if the result's integer dtype cannot hold an input or a scaled result.

    Examples
    --------
    >>> fk.fwht(np.array([1, 0, 1, 0, 0, 1, 1, 0]))
    array([ 4,  2,  0, -2,  0,  2,  0,  2])
    >>> fk.fwht(np.ones(4), norm="ortho")
    array([2., 0., 0., 0.])
    """
    return transform_one(
        b"fwht", False, None, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


def ifwht(x, n=None, axis=-1, norm=None, *, order="natural", scale=None, signs=None, block=None,
          matrix=None, dtype=None, out=None):
    """Undo `fwht`, given the same arguments, signs of 1 and -1, and no scale.

    The parameters are those of `fwht`. By default the result is divided by the length; with an
    integer `dtype` that is the floor division of the exact sum. `signs` and `scale` multiply the
    result.

    Examples
    --------
    >>> fk.ifwht(np.array([4, 2, 0, -2, 0, 2, 0, 2]), dtype=np.int64)
    array([1, 0, 1, 0, 0, 1, 1, 0])
    """
    return transform_one(
        b"ifwht", True, None, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


def fwhtn(x, s=None, axes=None, norm=None, *, order="natural", dtype=None, out=None):
    """Compute the Walsh-Hadamard transform along several axes, scaling and rounding once.

    Parameters
    ----------
    x, norm, order, dtype, out
        As for `fwht`.
    s : sequence of ints, optional
        The length to cut or pad each axis to; -1 leaves an axis as it is.
    axes : sequence of ints, optional
        Distinct axes. By default all, or the last ``len(s)``.

    Examples
    --------
    >>> fk.fwhtn(np.array([[1, 2], [3, 4]]))
    array([[10, -2],
           [-4,  0]])
    """
    return transform_many(b"fwhtn", False, None, x, s, axes, norm, order, dtype, out)


def ifwhtn(x, s=None, axes=None, norm=None, *, order="natural", dtype=None, out=None):
    """Undo `fwhtn`, given the same arguments.

    Examples
    --------
    >>> fk.ifwhtn(np.array([[10, -2], [-4, 0]]))
    array([[1., 2.],
           [3., 4.]])
    """
    return transform_many(b"ifwhtn", True, None, x, s, axes, norm, order, dtype, out)


cdef transform_columns(columns, order, matrix):
    return transform_one(b"hadamard", False, None, columns, None, 0, None, order, None, None, None,
                         matrix, np.int32, None)


cdef bint holds_both_signs(dtype) except -1:
    stored = np.empty(2, dtype)
    try:
        stored[...] = np.array([1, -1], np.int32)
        return stored.astype(complex).tolist() == [1, -1]
    except (TypeError, ValueError):
        return False


def hadamard(n, dtype=int, *, order="natural", matrix=None):
    """Return the matrix H for which ``fwht(x)`` is ``H @ x``.

    For a power of two in natural order, it is that of `scipy.linalg.hadamard`.

    Parameters
    ----------
    n : int
    dtype : dtype
        One that holds 1 and -1.
    order, matrix
        As for `fwht`.

    Examples
    --------
    >>> fk.hadamard(4, order="sequency")
    array([[ 1,  1,  1,  1],
           [ 1,  1, -1, -1],
           [ 1, -1, -1,  1],
           [ 1, -1,  1, -1]])
    """
    cdef Transform t
    t.name = b"hadamard"
    n = read_length(&t, "an order", n)
    if (n > 1 or matrix is not None) and not holds_both_signs(dtype):
        raise TypeError(f"hadamard needs a dtype that holds 1 and -1, such as int8, "
                        f"not {np.dtype(dtype)}")
    with config(device="cpu"):
        transform_columns(np.empty((n, 0), np.int8), order, matrix)  # checks before it allocates
        result = np.empty((n, n), dtype)
        # A few columns at a time, so that a narrow dtype needs no wide temporary of the whole size.
        width = min(n, max(64, 2**20 // n))
        for start in range(0, n, width):
            columns = np.eye(n, min(width, n - start), -start, np.int8)
            result[:, start:start + width] = transform_columns(columns, order, matrix)
    return result
