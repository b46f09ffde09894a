"""One function on many arrays."""

from fastkern._driver.driver cimport Batch
from fastkern._interop.frameworks cimport library_of
from fastkern._driver.overlap cimport are_independent

from collections import deque
from itertools import islice

import numpy as np

from fastkern._copy import api as _copy
from fastkern._hadamard import api as _hadamard
from fastkern._reduce import api as _reduce
from fastkern._interop.containers import is_masked

cdef frozenset WITH_OUT = frozenset([
    _hadamard.fwht, _hadamard.ifwht, _hadamard.fwhtn, _hadamard.ifwhtn,
    _reduce.argmax, _reduce.argmin, _reduce.nanargmax, _reduce.nanargmin,
    _reduce.max, _reduce.min, _reduce.nanmax, _reduce.nanmin])
cdef frozenset WITHOUT_OUT = frozenset([
    _reduce.max_with_index, _reduce.min_with_index, _reduce.argminmax, _reduce.minmax,
    _reduce.argabsmax, _copy.ascontiguousarray, _copy.asfortranarray, _copy.copy, _copy.tobytes])
cdef object OWN_TYPE = type(_copy.copy)
# Other iterables may change an item when they make the next one, as by refilling a buffer.
cdef tuple COLLECTIONS = (list, tuple, np.ndarray, np.memmap, deque, type({}.values()))
cdef object END = object()


cdef int add_position(error, Py_ssize_t position) except -1:
    """Changes only the error's text, so that its type and attributes stay as they are."""
    place = f"arrays[{position}]"
    if type(error) is np.exceptions.AxisError and error.axis is not None:
        error.__init__(error.axis, error.ndim, place)
    elif error.args == (str(error),):
        error.args = (f"{place}: {error}",)
    else:
        error.__notes__ = [*getattr(error, "__notes__", ()), f"It was raised for {place}."]
    return 0


cdef int refuse_counts(outs, arrays) except -1:
    raise ValueError(f"out has {outs} items, but there are {arrays} arrays")


cdef object saved_copy(out):
    """None for an `out` that no function would write."""
    if isinstance(out, np.ndarray):
        return out.copy() if out.flags.writeable else None
    return None if library_of(out) is None else _copy.copy(out)


cdef int restore(out, saved) except -1:
    if is_masked(out):
        out[...] = saved
    else:
        _copy.copyto(out, saved)
    return 0


cdef list call_in_order(func, bint is_own, arrays, outs, dict kwargs):
    """After a failure of a fastkern function, each `out` that it wrote is restored."""
    cdef list results = [], written = []
    remaining_outs = None if outs is None else iter(outs)
    try:
        for a in arrays:
            out = None if outs is None else next(remaining_outs, END)
            if out is END:
                refuse_counts(len(results), "more")
            try:
                saved = saved_copy(out) if is_own else None
                results.append(func(a, **kwargs) if outs is None else func(a, **kwargs, out=out))
            except Exception as error:
                if is_own:
                    add_position(error, len(results))
                raise
            if saved is not None:
                written.append((out, saved))
        if outs is not None and next(remaining_outs, END) is not END:
            refuse_counts(f"more than {len(results)}", len(results))
    except Exception:
        for out, saved in reversed(written):
            restore(out, saved)
        raise
    return results


def batch(func, arrays, /, *, out=None, **kwargs):
    """Return ``[func(a, **kwargs) for a in arrays]``, from one call frame.

    The GIL is released once, and the threads share the small arrays among them. The calls run one
    by one instead where their order could matter: where an `out` may overlap another call's
    arguments, or `arrays` makes its items on demand. After an error, no `out` has changed.

    Parameters
    ----------
    func : callable
        A fastkern function of one array. Any other callable is called in a plain loop.
    arrays : iterable
        Their shapes, dtypes and libraries may differ.
    out : sequence, optional
        An `out`, or None, for each array. It may be that array itself.
    **kwargs
        The other arguments of `func`.

    Raises
    ------
    Exception
        What `func` would raise. A fastkern function's error also tells the array's position.

    Examples
    --------
    >>> [int(i) for i in fk.batch(fk.argmax, [np.array([1, 9, 3]), np.eye(2)[::-1]])]
    [1, 1]
    """
    if func is _copy.copyto:
        raise TypeError("batch takes a function of one array, and copyto has two")
    cdef bint is_own = type(func) is OWN_TYPE and (func in WITH_OUT or func in WITHOUT_OUT)
    if is_own and out is not None and func in WITHOUT_OUT:
        raise TypeError(f"{func.__name__} takes no out")
    if type(arrays) not in COLLECTIONS and library_of(arrays) is None:
        return call_in_order(func, is_own, arrays, out, kwargs)
    cdef tuple items = tuple(arrays)
    if out is not None and type(out) not in (list, tuple):
        out = islice(out, len(items) + 1)
    cdef tuple outs = None if out is None else tuple(out)
    if outs is not None and len(outs) != len(items):
        refuse_counts(len(outs) if len(outs) < len(items) else f"more than {len(items)}",
                      len(items))
    if not is_own or (outs is not None and not are_independent(items, outs, kwargs)):
        return call_in_order(func, is_own, items, outs, kwargs)
    cdef Batch frames = Batch.__new__(Batch, items, outs)
    try:
        return func(frames, **kwargs)
    except Exception as error:
        if frames.position >= 0:
            add_position(error, frames.position)
        raise
