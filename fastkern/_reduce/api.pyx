"""argmax and its relatives."""

cimport cython
cimport numpy as cnp

from fastkern._reduce.fallback cimport name_of, reduce_by_numpy, refuse_on_gpu
from fastkern._driver.driver cimport Batch, answer, out_in_hand, take_up
from fastkern._interop.frameworks cimport is_dask_array
from fastkern._reduce.frame cimport (
    BOTH_ENDS, INDICES, MAGNITUDE, MAXIMUM, MINIMUM, SKIP_NAN, VALUES, finish_deferred,
    has_two_results, reduce_natively)
from fastkern._core.runtime cimport record_dask_route
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, READ
from fastkern._interop.context cimport Visit, is_on_gpu, start_visit

import numpy as np

from fastkern._reduce import ArgMinMax, MinMax, ValuesAndIndices
from fastkern._reduce.dask import reduce_lazily

cnp.import_array()

cdef object NO_VALUE = np._NoValue
cdef object new_tuple = tuple.__new__


cdef inline named(int wanted, result):
    if not has_two_results(wanted):
        return result
    return new_tuple(
        (MinMax if wanted & VALUES else ArgMinMax) if wanted & BOTH_ENDS else ValuesAndIndices,
        result)


cdef reduce_otherwise(int wanted, Batch batch, a, axis, out, keepdims, initial, where):
    """What is no plain NumPy array, or has no kernel."""
    cdef bint is_plain_call = initial is NO_VALUE and where is NO_VALUE
    if is_plain_call and out is None and is_dask_array(a):
        result = reduce_lazily(
            name_of(wanted), a, axis, keepdims is not NO_VALUE and bool(keepdims))
        record_dask_route()
        return result
    cdef Visit visit = start_visit(a, out)
    result = None
    if visit is not None:
        a, out = visit.borrow_both(a, DIFFERENTIABLE if wanted & VALUES else READ, out)
        if is_plain_call:
            result = reduce_natively(wanted, batch, visit, a, axis, out, keepdims)
        if result is None and is_on_gpu(visit):
            refuse_on_gpu(wanted, a, axis, out, keepdims)
    if result is None and batch is not None and isinstance(out, np.ndarray) and out.flags.writeable:
        found = reduce_by_numpy(wanted, a, axis, out.copy(), keepdims, initial, where)
        batch.copy_later(None, out, found)
        result = out
    elif result is None:
        result = reduce_by_numpy(wanted, a, axis, out, keepdims, initial, where)
    return answer(batch, visit, result)


cdef inline reduce_one(int wanted, Batch batch, a, axis, out, keepdims, initial, where):
    if initial is NO_VALUE and where is NO_VALUE:
        result = reduce_natively(wanted, batch, None, a, axis, out, keepdims)
        if result is not None:
            return result
    return reduce_otherwise(wanted, batch, a, axis, out, keepdims, initial, where)


@cython.boundscheck(False)
@cython.wraparound(False)
cdef list reduce_each(int wanted, Batch batch, axis, keepdims, initial, where):
    cdef Py_ssize_t i
    for i in range(batch.count):
        a = take_up(batch, i)
        batch.results[i] = reduce_one(
            wanted, batch, a, axis, out_in_hand(batch), keepdims, initial, where)
    batch.run()
    finish_deferred(wanted, batch)
    results = batch.finish()
    for i in range(batch.count if has_two_results(wanted) else 0):
        results[i] = named(wanted, results[i])
    return results


cdef inline reduce_any(int wanted, a, axis, out, keepdims, initial=NO_VALUE, where=NO_VALUE):
    if type(a) is Batch:
        return reduce_each(wanted, <Batch>a, axis, keepdims, initial, where)
    return named(wanted, reduce_one(wanted, None, a, axis, out, keepdims, initial, where))


def argmax(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the maxima, as `numpy.argmax` does.

    The first of equal maxima wins, and the first NaN or NaT beats every number.

    Parameters
    ----------
    a : array_like
    axis : int, optional
        By default the index counts all items in C order.
    out : ndarray, optional
        Of the result's shape. Its dtype casts safely to `numpy.intp`, and holds every index.
    keepdims : bool, optional
        Whether the reduced axes remain, with length 1.

    Examples
    --------
    >>> fk.argmax(np.array([[1, 9, 3], [7, 9, 2]]), axis=0)
    array([1, 0, 0])
    """
    return reduce_any(MAXIMUM | INDICES, a, axis, out, keepdims)


def argmin(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the minima, as `numpy.argmin` does. See `argmax`.

    Examples
    --------
    >>> fk.argmin(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    array([0, 2])
    """
    return reduce_any(MINIMUM | INDICES, a, axis, out, keepdims)


def nanargmax(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the maxima, taking NaN as -inf, as `numpy.nanargmax` does.

    The parameters are those of `argmax`.

    Raises
    ------
    ValueError
        If a slice holds only NaN. `out` is then unchanged.

    Examples
    --------
    >>> int(fk.nanargmax(np.array([1.0, np.nan, 3.0])))
    2
    """
    return reduce_any(MAXIMUM | SKIP_NAN | INDICES, a, axis, out, keepdims)


def nanargmin(a, axis=None, out=None, *, keepdims=NO_VALUE):
    """Return the indices of the minima, taking NaN as inf. See `nanargmax`.

    Examples
    --------
    >>> int(fk.nanargmin(np.array([np.nan, 1.0, 3.0])))
    1
    """
    return reduce_any(MINIMUM | SKIP_NAN | INDICES, a, axis, out, keepdims)


def max(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the maxima, as `numpy.max` does. A slice that holds a NaN gives NaN.

    Parameters
    ----------
    a : array_like
    axis : int or tuple of ints, optional
        By default, all axes.
    out : ndarray, optional
        Of the result's shape. One of another dtype than `a` is left to NumPy.
    keepdims : bool, optional
        Whether the reduced axes remain, with length 1.
    initial, where : optional
        A call with either is left to NumPy.

    Examples
    --------
    >>> fk.max(np.array([[1, 9, 3], [7, 9, 2]]), axis=0)
    array([7, 9, 3])
    """
    return reduce_any(MAXIMUM | VALUES, a, axis, out, keepdims, initial, where)


def min(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the minima, as `numpy.min` does. See `max`.

    Examples
    --------
    >>> fk.min(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    array([1, 2])
    """
    return reduce_any(MINIMUM | VALUES, a, axis, out, keepdims, initial, where)


def nanmax(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the maxima, skipping NaN and NaT, as `numpy.nanmax` does.

    A slice that holds nothing else gives NaN, with a RuntimeWarning. The parameters are those of
    `max`.

    Examples
    --------
    >>> float(fk.nanmax(np.array([1.0, np.nan, 3.0])))
    3.0
    """
    return reduce_any(MAXIMUM | SKIP_NAN | VALUES, a, axis, out, keepdims, initial, where)


def nanmin(a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
    """Return the minima, skipping NaN and NaT, as `numpy.nanmin` does. See `nanmax`.

    Examples
    --------
    >>> float(fk.nanmin(np.array([1.0, np.nan, 3.0])))
    1.0
    """
    return reduce_any(MINIMUM | SKIP_NAN | VALUES, a, axis, out, keepdims, initial, where)


def max_with_index(a, axis=None, *, keepdims=False):
    """Return the maxima and their indices, from one pass over the data.

    Parameters
    ----------
    a, axis, keepdims
        As for `argmax`, whose rules for ties and NaN apply.

    Returns
    -------
    values, indices : named tuple

    Examples
    --------
    >>> fk.max_with_index(np.array([[1, 9, 3], [7, 9, 2]]), axis=0)
    ValuesAndIndices(values=array([7, 9, 3]), indices=array([1, 0, 0]))
    """
    return reduce_any(MAXIMUM | VALUES | INDICES, a, axis, None, keepdims)


def min_with_index(a, axis=None, *, keepdims=False):
    """Return the minima and their indices, from one pass over the data. See `max_with_index`.

    Examples
    --------
    >>> fk.min_with_index(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    ValuesAndIndices(values=array([1, 2]), indices=array([0, 2]))
    """
    return reduce_any(MINIMUM | VALUES | INDICES, a, axis, None, keepdims)


def argminmax(a, axis=None, *, keepdims=False):
    """Return the results of `argmin` and `argmax`, from one pass over the data.

    Returns
    -------
    argmin, argmax : named tuple

    Examples
    --------
    >>> fk.argminmax(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    ArgMinMax(argmin=array([0, 2]), argmax=array([1, 1]))
    """
    return reduce_any(BOTH_ENDS | INDICES, a, axis, None, keepdims)


def minmax(a, axis=None, *, keepdims=False):
    """Return the results of `min` and `max`, from one pass over the data.

    Returns
    -------
    min, max : named tuple

    Examples
    --------
    >>> fk.minmax(np.array([[1, 9, 3], [7, 9, 2]]), axis=1)
    MinMax(min=array([1, 2]), max=array([9, 9]))
    """
    return reduce_any(BOTH_ENDS | VALUES, a, axis, None, keepdims)


def argabsmax(a, axis=None, *, keepdims=False):
    """Return the indices of the largest magnitudes, from one pass over the data.

    The most negative integer has the largest magnitude, although `numpy.abs` leaves it negative.

    Parameters
    ----------
    a, axis, keepdims
        As for `argmax`, whose rules for ties and NaN apply.

    Examples
    --------
    >>> int(fk.argabsmax(np.array([127, -128, 5], np.int8)))
    1
    """
    return reduce_any(MAGNITUDE | INDICES, a, axis, None, keepdims)
