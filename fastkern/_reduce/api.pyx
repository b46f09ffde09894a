"""The public functions for argmax and the related reductions."""

cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._driver.driver cimport apply
from fastkern._reduce.frame cimport Arguments, Reduction

import numpy as np

from fastkern._driver.driver import implements

cnp.import_array()


cdef extern from "Python.h":
    PyObject *Py_False


cdef object NO_VALUE = np._NoValue


cdef inline object reduce(Reduction op, a, axis, out, keepdims, initial=NO_VALUE, where=NO_VALUE):
    cdef Arguments arguments = Arguments(<PyObject *>initial, <PyObject *>where, <PyObject *>axis,
                                         <PyObject *>keepdims, Py_False)
    return apply(op, a, out, &arguments)


cdef object reduce_pair(Reduction op, a, axis, out, keepdims, bint skipna, initial=NO_VALUE,
                        where=NO_VALUE):
    cdef object flag = skipna
    cdef Arguments arguments = Arguments(<PyObject *>initial, <PyObject *>where, <PyObject *>axis,
                                         <PyObject *>keepdims, <PyObject *>flag)
    return apply(op, a, out, &arguments)


cdef Reduction ARGMAX = Reduction("argmax", "max", indices=True)


@implements(ARGMAX)
def argmax(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the maxima, as `numpy.argmax` does.

    The first of equal maxima wins. A NaN or NaT counts as larger than every number.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : ndarray, optional
        An array of the result's shape to write into. Its dtype must cast safely to `numpy.intp`,
        and must be able to hold every index.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.

    Returns
    -------
    ndarray of intp, or intp
        The position of each maximum. It is `out` if that was given.

    See Also
    --------
    argmin : The indices of the minima.
    nanargmax : The same search, skipping NaN.
    max_with_index : The maxima and their indices, from one pass.

    Examples
    --------
    >>> fk.argmax(np.array([[1, 9, 3], [7, 9, 2]]), axis=0)
    array([1, 0, 0])
    """
    return reduce(ARGMAX, a, axis, out, keepdims)


cdef Reduction ARGMIN = Reduction("argmin", "min", indices=True)


@implements(ARGMIN)
def argmin(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the minima, as `numpy.argmin` does.

    The first of equal minima wins. A NaN or NaT counts as smaller than every number.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : ndarray, optional
        An array of the result's shape to write into. Its dtype must cast safely to `numpy.intp`,
        and must be able to hold every index.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.

    Returns
    -------
    ndarray of intp, or intp
        The position of each minimum. It is `out` if that was given.

    See Also
    --------
    argmax : The indices of the maxima.
    nanargmin : The same search, skipping NaN.
    min_with_index : The minima and their indices, from one pass.

    Examples
    --------
    >>> fk.argmin(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    array([0, 2])
    """
    return reduce(ARGMIN, a, axis, out, keepdims)


cdef Reduction NANARGMAX = Reduction("nanargmax", "max", indices=True, skips_nan=True)


@implements(NANARGMAX)
def nanargmax(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the maxima, taking NaN as -inf, as `numpy.nanargmax` does.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : ndarray, optional
        An array of the result's shape to write into. Its dtype must cast safely to `numpy.intp`,
        and must be able to hold every index.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.

    Returns
    -------
    ndarray of intp, or intp
        The position of each maximum. It is `out` if that was given.

    Raises
    ------
    ValueError
        If a slice holds only NaN. `out` is then unchanged.

    See Also
    --------
    argmax : The same search, in which a NaN wins.
    nanmax : The maxima themselves.

    Examples
    --------
    >>> int(fk.nanargmax(np.array([1.0, np.nan, 3.0])))
    2
    """
    return reduce(NANARGMAX, a, axis, out, keepdims)


cdef Reduction NANARGMIN = Reduction("nanargmin", "min", indices=True, skips_nan=True)


@implements(NANARGMIN)
def nanargmin(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the minima, taking NaN as inf, as `numpy.nanargmin` does.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : ndarray, optional
        An array of the result's shape to write into. Its dtype must cast safely to `numpy.intp`,
        and must be able to hold every index.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.

    Returns
    -------
    ndarray of intp, or intp
        The position of each minimum. It is `out` if that was given.

    Raises
    ------
    ValueError
        If a slice holds only NaN. `out` is then unchanged.

    See Also
    --------
    argmin : The same search, in which a NaN wins.
    nanmin : The minima themselves.

    Examples
    --------
    >>> int(fk.nanargmin(np.array([np.nan, 1.0, 3.0])))
    1
    """
    return reduce(NANARGMIN, a, axis, out, keepdims)


cdef Reduction MAX = Reduction("max", "max", values=True)


@implements(MAX)
def max(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the maxima, as `numpy.max` does.

    A slice that holds a NaN gives NaN. `amax` is another name for this function.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all axes are reduced.
    out : ndarray, optional
        An array of the result's shape to write into. If its dtype differs from that of `a`, NumPy
        runs the call.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    initial : scalar, optional
        The smallest value that a result can have. NumPy runs a call that gives it.
    where : array_like of bool, optional
        The items to include in the maximum. NumPy runs a call that gives it.

    Returns
    -------
    ndarray or scalar
        The maxima, in the dtype of `a`. It is `out` if that was given.

    See Also
    --------
    nanmax : The maxima, skipping NaN.
    argmax : The indices of the maxima.
    minmax : The minima and the maxima, from one pass.

    Examples
    --------
    >>> fk.max(np.array([[1, 9, 3], [7, 9, 2]]), axis=0)
    array([7, 9, 3])
    """
    return reduce(MAX, a, axis, out, keepdims, initial, where)


cdef Reduction MIN = Reduction("min", "min", values=True)


@implements(MIN)
def min(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the minima, as `numpy.min` does.

    A slice that holds a NaN gives NaN. `amin` is another name for this function.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all axes are reduced.
    out : ndarray, optional
        An array of the result's shape to write into. If its dtype differs from that of `a`, NumPy
        runs the call.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    initial : scalar, optional
        The largest value that a result can have. NumPy runs a call that gives it.
    where : array_like of bool, optional
        The items to include in the minimum. NumPy runs a call that gives it.

    Returns
    -------
    ndarray or scalar
        The minima, in the dtype of `a`. It is `out` if that was given.

    See Also
    --------
    nanmin : The minima, skipping NaN.
    argmin : The indices of the minima.
    minmax : The minima and the maxima, from one pass.

    Examples
    --------
    >>> fk.min(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    array([1, 2])
    """
    return reduce(MIN, a, axis, out, keepdims, initial, where)


cdef Reduction NANMAX = Reduction("nanmax", "max", values=True, skips_nan=True)


@implements(NANMAX)
def nanmax(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the maxima, skipping NaN and NaT, as `numpy.nanmax` does.

    A slice that holds nothing else gives NaN, with a RuntimeWarning.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all axes are reduced.
    out : ndarray, optional
        An array of the result's shape to write into. If its dtype differs from that of `a`, NumPy
        runs the call.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    initial : scalar, optional
        The smallest value that a result can have. NumPy runs a call that gives it.
    where : array_like of bool, optional
        The items to include in the maximum. NumPy runs a call that gives it.

    Returns
    -------
    ndarray or scalar
        The maxima, in the dtype of `a`. It is `out` if that was given.

    See Also
    --------
    max : The same reduction, in which a NaN wins.
    nanargmax : The indices of the maxima.

    Examples
    --------
    >>> float(fk.nanmax(np.array([1.0, np.nan, 3.0])))
    3.0
    """
    return reduce(NANMAX, a, axis, out, keepdims, initial, where)


cdef Reduction NANMIN = Reduction("nanmin", "min", values=True, skips_nan=True)


@implements(NANMIN)
def nanmin(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the minima, skipping NaN and NaT, as `numpy.nanmin` does.

    A slice that holds nothing else gives NaN, with a RuntimeWarning.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all axes are reduced.
    out : ndarray, optional
        An array of the result's shape to write into. If its dtype differs from that of `a`, NumPy
        runs the call.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    initial : scalar, optional
        The largest value that a result can have. NumPy runs a call that gives it.
    where : array_like of bool, optional
        The items to include in the minimum. NumPy runs a call that gives it.

    Returns
    -------
    ndarray or scalar
        The minima, in the dtype of `a`. It is `out` if that was given.

    See Also
    --------
    min : The same reduction, in which a NaN wins.
    nanargmin : The indices of the minima.

    Examples
    --------
    >>> float(fk.nanmin(np.array([1.0, np.nan, 3.0])))
    1.0
    """
    return reduce(NANMIN, a, axis, out, keepdims, initial, where)


cdef Reduction MAX_WITH_INDEX = Reduction("max_with_index", "max", values=True, indices=True)


@implements(MAX_WITH_INDEX)
def max_with_index(a, axis=None, *, out=None, keepdims=False, skipna=False):
    """Return the maxima and their indices, from one pass over the data.

    Ties and NaN follow the rules of `argmax`.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : tuple of ndarray, optional
        Two arrays of the results' shape to write into. Either may be None.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    skipna : bool, optional
        If true, NaN and NaT are skipped. A slice that holds nothing else gives
        NaN and the index -1, with no warning.

    Returns
    -------
    values : ndarray or scalar
        The maxima, in the dtype of `a`.
    indices : ndarray of intp, or intp
        The position of each maximum. The two results are the fields of a named tuple.

    See Also
    --------
    max : The values alone.
    argmax : The indices alone.
    min_with_index : The same for the other extreme.

    Examples
    --------
    >>> fk.max_with_index(np.array([[1, 9, 3], [7, 9, 2]]), axis=0)
    ValuesAndIndices(values=array([7, 9, 3]), indices=array([1, 0, 0]))
    """
    return reduce_pair(MAX_WITH_INDEX, a, axis, out, keepdims, skipna)


cdef Reduction MIN_WITH_INDEX = Reduction("min_with_index", "min", values=True, indices=True)


@implements(MIN_WITH_INDEX)
def min_with_index(a, axis=None, *, out=None, keepdims=False, skipna=False):
    """Return the minima and their indices, from one pass over the data.

    Ties and NaN follow the rules of `argmin`.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : tuple of ndarray, optional
        Two arrays of the results' shape to write into. Either may be None.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    skipna : bool, optional
        If true, NaN and NaT are skipped. A slice that holds nothing else gives
        NaN and the index -1, with no warning.

    Returns
    -------
    values : ndarray or scalar
        The minima, in the dtype of `a`.
    indices : ndarray of intp, or intp
        The position of each minimum. The two results are the fields of a named tuple.

    See Also
    --------
    min : The values alone.
    argmin : The indices alone.
    max_with_index : The same for the other extreme.

    Examples
    --------
    >>> fk.min_with_index(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    ValuesAndIndices(values=array([1, 2]), indices=array([0, 2]))
    """
    return reduce_pair(MIN_WITH_INDEX, a, axis, out, keepdims, skipna)


cdef Reduction ARGMINMAX = Reduction("argminmax", "minmax", indices=True)


@implements(ARGMINMAX)
def argminmax(a, axis=None, *, out=None, keepdims=False, skipna=False):
    """Return the results of `argmin` and `argmax`, from one pass over the data.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    out : tuple of ndarray, optional
        Two arrays of the results' shape to write into. Either may be None.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    skipna : bool, optional
        If true, NaN and NaT are skipped. A slice that holds nothing else gives
        the indices -1, with no warning.

    Returns
    -------
    argmin : ndarray of intp, or intp
        The position of each minimum.
    argmax : ndarray of intp, or intp
        The position of each maximum. The two results are the fields of a named tuple.

    See Also
    --------
    minmax : The values at those positions.

    Examples
    --------
    >>> fk.argminmax(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    ArgMinMax(argmin=array([0, 2]), argmax=array([1, 1]))
    """
    return reduce_pair(ARGMINMAX, a, axis, out, keepdims, skipna)


cdef Reduction MINMAX = Reduction("minmax", "minmax", values=True)


@implements(MINMAX)
def minmax(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE, *,
           skipna=False):
    """Return the results of `min` and `max` from one pass, as `numpy.minmax` does.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all axes are reduced.
    out : tuple of ndarray, optional
        Two arrays of the results' shape to write into. Either may be None.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.
    initial : scalar or tuple of two scalars, optional
        The largest value that a minimum can have, and the smallest that a maximum can have. NumPy
        runs a call that gives it.
    where : array_like of bool, optional
        The items to include. NumPy runs a call that gives it.
    skipna : bool, optional
        If true, NaN and NaT are skipped. A slice that holds nothing else gives NaN, with no
        warning.

    Returns
    -------
    min : ndarray or scalar
        The minima, in the dtype of `a`.
    max : ndarray or scalar
        The maxima. The two results are the fields of a named tuple.

    See Also
    --------
    argminmax : The positions of those values.

    Examples
    --------
    >>> fk.minmax(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    MinMax(min=array([1, 2]), max=array([9, 9]))
    """
    return reduce_pair(MINMAX, a, axis, out, keepdims, skipna, initial, where)


cdef Reduction ARGABSMAX = Reduction("argabsmax", "absmax", indices=True)


@implements(ARGABSMAX)
def argabsmax(a, axis=None, *, keepdims=False):
    """Return the indices of the largest magnitudes, from one pass over the data.

    Ties and NaN follow the rules of `argmax`. The most negative integer has the largest magnitude,
    although `numpy.abs` leaves it negative.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to search along, which by default are all. The index counts their items in C order.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.

    Returns
    -------
    ndarray of intp, or intp
        The position of each largest magnitude.

    See Also
    --------
    absmax : The magnitudes themselves.
    argmax : The indices of the largest signed values.

    Examples
    --------
    >>> int(fk.argabsmax(np.array([127, -128, 5], np.int8)))
    1
    """
    return reduce(ARGABSMAX, a, axis, None, keepdims)


cdef Reduction ABSMAX = Reduction("absmax", "absmax", values=True)


@implements(ABSMAX)
def absmax(a, axis=None, *, out=None, keepdims=False):
    """Return ``max(abs(a))``, from one pass over the data and with no temporary array.

    A slice that holds a NaN gives NaN.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all axes are reduced.
    out : ndarray, optional
        An array of the result's shape to write into. If its dtype differs from that of the result,
        NumPy runs the call.
    keepdims : bool, optional
        If true, each reduced axis stays in the result, with length 1.

    Returns
    -------
    ndarray or scalar
        The largest magnitudes, in the dtype of `a`. A signed integer gives the unsigned integer of
        its size, which can hold every magnitude. It is `out` if that was given.

    See Also
    --------
    argabsmax : The indices of the largest magnitudes.

    Examples
    --------
    >>> fk.absmax(np.array([[127, -128], [5, -3]], np.int8), axis=1)
    array([128,   5], dtype=uint8)
    """
    return reduce(ABSMAX, a, axis, out, keepdims)
