"""One function on many arrays."""

from fastkern._frames cimport Batch

from fastkern import _copy, _hadamard, _reduce

cdef frozenset WITH_OUT = frozenset([
    _hadamard.fwht, _hadamard.ifwht, _hadamard.fwhtn, _hadamard.ifwhtn,
    _reduce.argmax, _reduce.argmin, _reduce.nanargmax, _reduce.nanargmin,
    _reduce.max, _reduce.min, _reduce.nanmax, _reduce.nanmin])
cdef frozenset WITHOUT_OUT = frozenset([
    _reduce.max_with_index, _reduce.min_with_index, _reduce.argminmax, _reduce.minmax,
    _reduce.argabsmax, _copy.ascontiguousarray, _copy.asfortranarray, _copy.copy, _copy.tobytes])
cdef object OWN_TYPE = type(_copy.copy)


cdef object with_position(error, Py_ssize_t position):
    """The same error, or the nearest kind of it that can be made from a message."""
    message = f"arrays[{position}]: {error}"
    for kind in type(error).__mro__:
        try:
            named = kind(message)
            if message in str(named):
                return named
        except Exception:
            continue


cdef list call_each(func, Batch frames, dict kwargs):
    for frames.position in range(frames.count):
        given = kwargs if frames.outs is None else {**kwargs, "out": frames.outs[frames.position]}
        frames.results[frames.position] = func(frames.arrays[frames.position], **given)
    return frames.results


def batch(func, arrays, /, *, out=None, **kwargs):
    """Return ``[func(a, **kwargs) for a in arrays]``, from one call frame.

    Every array's arguments are checked before anything is written. The GIL is then released once,
    and the threads share the small arrays among them.

    Parameters
    ----------
    func : callable
        A fastkern function of one array. Any other callable is called in a plain loop.
    arrays : iterable
        Their shapes, dtypes and libraries may differ.
    out : sequence, optional
        An `out`, or None, for each array. It may be that array itself, but overlaps no other.
    **kwargs
        The other arguments of `func`.

    Raises
    ------
    Exception
        What `func` would raise, with the position of the array that caused it.

    Examples
    --------
    >>> [int(i) for i in fk.batch(fk.argmax, [np.array([1, 9, 3]), np.eye(2)[::-1]])]
    [1, 1]
    """
    if func is _copy.copyto:
        raise TypeError("batch takes a function of one array, and copyto has two")
    cdef Batch frames = Batch.__new__(Batch, tuple(arrays), None if out is None else tuple(out))
    if out is not None and len(frames.outs) != frames.count:
        raise ValueError(f"out has {len(frames.outs)} items, but there are {frames.count} arrays")
    cdef bint is_own = type(func) is OWN_TYPE and (func in WITH_OUT or func in WITHOUT_OUT)
    if is_own and out is not None and func in WITHOUT_OUT:
        raise TypeError(f"{func.__name__} takes no out")
    try:
        return func(frames, **kwargs) if is_own else call_each(func, frames, kwargs)
    except Exception as error:
        if frames.position < 0:
            raise
        raise with_position(error, frames.position) from error
