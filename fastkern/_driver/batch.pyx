"""Runs one function on many arrays."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

from fastkern._core.arrays cimport ArrayView
from fastkern._driver.driver cimport Batch, BoundOp, Op, bind_arguments, op_of, run_copy
from fastkern._driver.independence cimport are_independent
from fastkern._interop.context cimport InteropContext, open_context
from fastkern._interop.frameworks cimport framework_of
from fastkern._interop.torch_tensors cimport WRITE

from collections import deque
from itertools import islice

import numpy as np

cnp.import_array()

cdef enum:
    # Without `out`, this many calls are checked and run at a time, so their frames stay in cache.
    WINDOW = 1024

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


@cython.final
cdef class SavedOut:
    """The contents of an `out` from before a call wrote it."""

    cdef InteropContext context
    cdef object out, saved

    def __init__(self, out):
        cdef ArrayView view
        self.context, self.out = open_context(out, None), out
        if self.context is not None:
            view = self.out = self.context.import_argument(out, WRITE)
            self.saved = self.context.allocate_scratch(
                view.dtype, view.array.ndim, view.array.shape)
            run_copy(self.context, (<ArrayView>self.saved).array, view.array)
        elif isinstance(out, np.ndarray) and out.flags.writeable:
            self.saved = out.copy()

    cdef int close(self, bint restores) except -1:
        if restores and self.context is not None:
            run_copy(self.context, (<ArrayView>self.out).array, (<ArrayView>self.saved).array)
        elif restores and self.saved is not None:
            self.out[...] = self.saved
        if self.context is not None:
            self.context.close(None)
        return 0


cdef list call_in_order(func, bint is_op, arrays, outs, tuple args, dict kwargs):
    """After an operation fails, each `out` that the earlier calls wrote is restored."""
    cdef list results = [], written = []
    cdef bint has_failed = False
    cdef SavedOut saved
    remaining_outs = None if outs is None else iter(outs)
    try:
        for a in arrays:
            PyErr_CheckSignals()
            out = None if outs is None else next(remaining_outs, END)
            if out is END:
                refuse_counts(len(results), "more")
            try:
                saved_outs = [SavedOut(item) for item in (out if type(out) is tuple else (out,))
                              if is_op and item is not None]
                results.append(func(a, *args, **kwargs) if outs is None
                               else func(a, *args, **kwargs, out=out))
            except Exception as error:
                if is_op:
                    add_position(error, len(results))
                raise
            written += saved_outs
        if outs is not None and next(remaining_outs, END) is not END:
            refuse_counts(f"more than {len(results)}", len(results))
    except Exception:
        has_failed = True
        raise
    finally:
        for saved in reversed(written):
            saved.close(has_failed)
    return results


@cython.boundscheck(False)
@cython.wraparound(False)
cdef list call_together(BoundOp bound, tuple arrays, tuple outs, Py_ssize_t first_position):
    cdef Batch calls = Batch.__new__(Batch, arrays)
    cdef Py_ssize_t i
    try:
        for i in range(len(arrays)):
            if i % WINDOW == 0:
                PyErr_CheckSignals()
            calls.add(bound, arrays[i], None if outs is None else outs[i])
        return calls.finish(bound.op)
    except Exception as error:
        add_position(error, first_position + calls.position)
        raise


cdef list call_in_windows(BoundOp bound, arrays):
    cdef list results = []
    if type(arrays) in (list, tuple) and len(arrays) <= WINDOW:
        return call_together(bound, tuple(arrays), None, 0)
    remaining = iter(arrays)
    while window := tuple(islice(remaining, WINDOW)):
        results += call_together(bound, window, None, len(results))
    return results


cdef tuple one_out_per_array(out, Py_ssize_t count):
    cdef tuple outs = tuple(out if type(out) in (list, tuple) else islice(out, count + 1))
    if len(outs) != count:
        refuse_counts(len(outs) if len(outs) < count else f"more than {count}", count)
    return outs


def batch(func, arrays, /, *args, out=None, **kwargs):
    """Return ``[func(a, *args, **kwargs) for a in arrays]``, with less overhead for each array.

    The calls run together, and the threads share the small arrays among them. They run one by one
    instead where their order could matter: where an `out` may overlap another call's arguments, or
    where `arrays` makes its items on demand, as a generator does. After an error, no `out` has
    changed.

    Parameters
    ----------
    func : callable
        A fastkern function of one array. Any other callable is called in a plain loop.
    arrays : iterable
        The first argument of each call. The arrays may differ in shape, dtype and framework.
    *args
        The other positional arguments of `func`, which are the same for every call.
    out : sequence, optional
        An `out`, or None, for each array. It may be that array itself.
    **kwargs
        The keyword arguments of `func`, which are the same for every call.

    Returns
    -------
    list
        The result for each array, in order.

    Raises
    ------
    Exception
        What `func` would raise. The error of a fastkern function also gives the array's position.

    See Also
    --------
    config : Sets the number of threads that share the calls.

    Examples
    --------
    >>> fk.batch(fk.argmax, [np.array([[1, 9], [5, 2]]), np.eye(3)], 1)
    [array([1, 0]), array([0, 1, 2])]
    """
    cdef Op op = op_of(func)
    if op is None and getattr(func, "__name__", "") == "copyto" and func.__module__ == "fastkern":
        raise TypeError("batch takes a function of one array, and copyto has two")
    if op is not None and out is not None and not op.takes_out:
        raise TypeError(f"{op.name} takes no out")
    if type(arrays) not in COLLECTIONS and framework_of(arrays) is None:
        return call_in_order(func, op is not None, arrays, out, args, kwargs)
    if out is not None:
        arrays = tuple(arrays)
        out = one_out_per_array(out, len(arrays))
    if op is None:
        return call_in_order(func, False, tuple(arrays), out, args, kwargs)
    cdef BoundOp bound = bind_arguments(func, args, kwargs)
    if bound.out is None and out is None:
        return call_in_windows(bound, arrays)
    shared = bound.arguments[:op.n_array_arguments]
    if bound.out is None and are_independent(op, arrays, out, shared):
        return call_together(bound, arrays, out, 0)
    return call_in_order(func, True, arrays, out, args, kwargs)
