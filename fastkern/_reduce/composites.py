"""The reductions that NumPy lacks, composed from NumPy's for input that has no kernel.

A container's own argmax and max are used where it has them. `keepdims` is a dictionary that is
empty unless the caller asked for it, since other libraries refuse arguments that they lack.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

# They are bound now, because a program may replace NumPy's functions by fastkern's.
from numpy import amax, amin, argmax, argmin

from fastkern._interop.containers import is_masked, to_plain

if TYPE_CHECKING:
    from fastkern._reduce.frame import Reduction

_Options = dict[str, Any]


def _call(function: Callable[..., Any], a: Any, axis: Any, keepdims: _Options) -> Any:
    return function(a, **keepdims) if axis is None else function(a, axis, **keepdims)


def _has_own(a: Any, method: str) -> bool:
    return hasattr(a, "__array_function__") or hasattr(type(a), method)


def _values_at(array: Any, indices: Any, axis: Any) -> Any:
    if axis is None or array.ndim == 0:
        values = array.flat[indices]
    elif np.ndim(indices) == array.ndim:
        values = np.take_along_axis(array, indices, axis)
    else:
        values = np.take_along_axis(array, np.expand_dims(indices, axis), axis).squeeze(axis)[()]
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.astype(values.dtype.newbyteorder("="))
    return values


def _searchable(name: str, a: Any, keepdims: _Options) -> Any:
    """`a` itself if NumPy's argmax will ask it, and otherwise a plain array of its values."""
    is_vector = _has_own(a, "argmax") and getattr(a, "ndim", 0) == 1 and not hasattr(a, "dims")
    if hasattr(a, "__array_function__") or (is_vector and not keepdims):
        return a
    if _has_own(a, "argmax") and not hasattr(a, "__array__"):  # as a sparse matrix
        return a
    array = to_plain(a, name, "a")
    if array is not a and _has_own(a, "max") and array.size and np.any(array != array):
        greatest = amax(a)
        if not np.any(greatest != greatest):
            raise TypeError(
                f"{name} would pick a NaN that this {type(a).__name__} skips as missing; use its "
                "own idxmax or argmax, or pass a plain NumPy array"
            )
    return array


def _indices(search: Callable[..., Any], a: Any, axis: Any, keepdims: _Options) -> Any:
    indices = _call(search, a, axis, keepdims)
    if not is_masked(a) or a.mask.ndim == 0:
        return indices
    # NumPy fills masked items with the losing extreme, so one can tie with every other item.
    first_unmasked = _call(argmin, a.mask, axis, keepdims)
    return np.where(_values_at(a.mask, indices, axis), first_unmasked, indices)[()]


def _with_index(op: Reduction, a: Any, axis: Any, keepdims: _Options) -> tuple[Any, Any]:
    extreme, search = (amin, argmin) if op.extremum == "min" else (amax, argmax)
    a = _searchable(op.name, a, keepdims)
    indices = _indices(search, a, axis, keepdims)
    if isinstance(a, np.ndarray):
        return _values_at(a, indices, axis), indices
    return _call(extreme, a, axis, keepdims), indices


def _argminmax(name: str, a: Any, axis: Any, keepdims: _Options) -> tuple[Any, Any]:
    a = _searchable(name, a, keepdims)
    return _indices(argmin, a, axis, keepdims), _indices(argmax, a, axis, keepdims)


def _minmax(name: str, a: Any, axis: Any, keepdims: _Options) -> tuple[Any, Any]:
    a = a if _has_own(a, "max") else to_plain(a, name, "a")
    return _call(amin, a, axis, keepdims), _call(amax, a, axis, keepdims)


def _argabsmax(name: str, a: Any, axis: Any, keepdims: _Options) -> Any:
    magnitudes = np.abs(_searchable(name, a, keepdims))
    if getattr(getattr(magnitudes, "dtype", None), "kind", "") != "i":
        return _indices(argmax, magnitudes, axis, keepdims)
    # The most negative integer is its own absolute value, and its own negation.
    return _indices(argmin, np.negative(magnitudes), axis, keepdims)


def compose(op: Reduction, a: Any, axis: Any, keepdims: _Options) -> Any:
    if op.extremum == "absmax":
        return _argabsmax(op.name, a, axis, keepdims)
    if op.extremum != "minmax":
        return op.result_type(*_with_index(op, a, axis, keepdims))
    return op.result_type(*(_minmax if op.has_values else _argminmax)(op.name, a, axis, keepdims))
