"""The public function top_k."""

cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._driver.driver cimport apply
from fastkern._top_k.frame cimport Arguments, TopK

from fastkern._driver.driver import implements

cnp.import_array()

cdef TopK TOP_K = TopK()


@implements(TOP_K)
def top_k(a, k, /, *, axis=-1, mode="largest", sorted=True):
    """Return the `k` largest or smallest items and their indices, as `numpy.top_k` does.

    Of equal items, the one with the lowest index comes first, on every backend. NaN and NaT come
    after every number in both modes, and -0 equals +0.

    Parameters
    ----------
    a : array_like
        The input. It may also be another framework's array, on the CPU or on a GPU.
    k : int
        The number of items to return, from 0 to the length of the axis.
    axis : int or None, optional
        The axis to choose along, which by default is the last. With None, the choice is among all
        items, and the index counts them in C order.
    mode : {"largest", "smallest"}, optional
        Which end of the order to return.
    sorted : bool, optional
        If false, the same items may come in any order. Sorting is part of how they are found, so
        this saves no time.

    Returns
    -------
    values : ndarray
        The items, from the best down. It has the dtype and shape of `a`, with length `k` on the
        axis. If `axis` is None, its shape is ``(k,)``.
    indices : ndarray of intp
        The position of each item. The two results are the fields of a named tuple.

    Raises
    ------
    ValueError
        If `k` is negative or more than the length of the axis, or if `mode` is unknown.

    See Also
    --------
    max_with_index : The single best item, where a NaN wins.

    Examples
    --------
    >>> fk.top_k(np.array([3.0, np.nan, 9.0, 3.0, 1.0]), 3)
    ValuesAndIndices(values=array([9., 3., 3.]), indices=array([2, 0, 3]))
    """
    cdef Arguments arguments = Arguments(<PyObject *>k, <PyObject *>axis, <PyObject *>mode)
    return apply(TOP_K, a, None, &arguments)
