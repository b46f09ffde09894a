"""The reductions that NumPy lacks, composed from NumPy's for input that has no kernel.

A container's own argmax and max are used where it has them. `options` holds only those of
keepdims, initial and where that the caller gave, since other libraries refuse arguments that they
lack.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

# They are bound now, because a program may replace NumPy's functions by fastkern's.
from numpy import amax, amin, argmax, argmin

from fastkern._interop.containers import is_masked, to_plain

if TYPE_CHECKING:
    from fastkern._reduce.frame import Reduction

_Options = dict[str, Any]


def _call(function: Callable[..., Any], a: Any, axis: Any, options: _Options) -> Any:
    return function(a, **options) if axis is None else function(a, axis, **options)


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


def _searchable(name: str, a: Any, options: _Options) -> Any:
    """`a` itself if NumPy's argmax will ask it, and otherwise a plain array of its values."""
    is_vector = _has_own(a, "argmax") and getattr(a, "ndim", 0) == 1 and not hasattr(a, "dims")
    if hasattr(a, "__array_function__") or (is_vector and not options):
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


def _indices(search: Callable[..., Any], a: Any, axis: Any, options: _Options) -> Any:
    indices = _call(search, a, axis, options)
    if not is_masked(a) or a.mask.ndim == 0:
        return indices
    # NumPy fills masked items with the losing extreme, so one can tie with every other item.
    first_unmasked = _call(argmin, a.mask, axis, options)
    return np.where(_values_at(a.mask, indices, axis), first_unmasked, indices)[()]


def _with_index(op: Reduction, a: Any, axis: Any, options: _Options) -> tuple[Any, Any]:
    extreme, search = (amin, argmin) if op.extremum == "min" else (amax, argmax)
    a = _searchable(op.name, a, options)
    indices = _indices(search, a, axis, options)
    if isinstance(a, np.ndarray):
        return _values_at(a, indices, axis), indices
    return _call(extreme, a, axis, options), indices


def _argminmax(name: str, a: Any, axis: Any, options: _Options) -> tuple[Any, Any]:
    a = _searchable(name, a, options)
    return _indices(argmin, a, axis, options), _indices(argmax, a, axis, options)


def _skipping_nan(extremum: str, a: Any, axis: Any, options: _Options) -> tuple[Any, Any]:
    """Returns values and indices. Each missing item is replaced by the first number of its slice,
    which works for dtypes that have no infinity too."""
    items = np.asarray(a)
    is_missing = np.asarray((items != items) | getattr(a, "mask", False))
    first = _call(argmin, is_missing, axis, {"keepdims": True})
    filled = np.where(is_missing, _values_at(items, first, axis), items)
    indices = _call(argmin if extremum == "min" else argmax, filled, axis, options)
    first = np.reshape(first, np.shape(indices))
    indices = np.where(_values_at(is_missing, indices, axis), first, indices)[()]
    is_all_missing = _values_at(is_missing, indices, axis)
    return _values_at(a, indices, axis), np.where(is_all_missing, -1, indices)[()]


def _minmax(name: str, a: Any, axis: Any, options: _Options, skipna: bool) -> tuple[Any, Any]:
    initial = options.get("initial")
    if isinstance(initial, tuple) and len(initial) != 2:
        raise ValueError(f"'initial' must be a scalar or a tuple of 2, not of {len(initial)}")
    ends = (
        [options | {"initial": end} for end in initial]
        if isinstance(initial, tuple)
        else [options, options]
    )
    if not skipna:
        a = a if _has_own(a, "max") else to_plain(a, name, "a")
        return _call(amin, a, axis, ends[0]), _call(amax, a, axis, ends[1])
    a = to_plain(a, name, "a")
    return np.fmin.reduce(a, axis, **ends[0]), np.fmax.reduce(a, axis, **ends[1])


def _absmax(name: str, a: Any, axis: Any, options: _Options) -> Any:
    magnitudes = np.abs(a if _has_own(a, "max") else to_plain(a, name, "a"))
    dtype = getattr(magnitudes, "dtype", None)
    if dtype is not None and getattr(dtype, "kind", "") == "i":
        magnitudes = magnitudes.astype(f"u{dtype.itemsize}")
    return _call(amax, magnitudes, axis, options)


def _argabsmax(name: str, a: Any, axis: Any, options: _Options) -> Any:
    magnitudes = np.abs(_searchable(name, a, options))
    if getattr(getattr(magnitudes, "dtype", None), "kind", "") != "i":
        return _indices(argmax, magnitudes, axis, options)
    # The most negative integer is its own absolute value, and its own negation.
    return _indices(argmin, np.negative(magnitudes), axis, options)


def _as_ndarray(name: str, a: Any) -> Any:
    return a if is_masked(a) else to_plain(a, name, "a")


def merge_into_last_axis(a: Any, axes: Sequence[int]) -> Any:
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    return a.transpose(*kept, *axes).reshape(
        [*(a.shape[axis] for axis in kept), math.prod(a.shape[axis] for axis in axes)]
    )


def _over_several_axes(
    op: Reduction, a: Any, axes: tuple[Any, ...], options: _Options, skipna: bool
) -> Any:
    """Merges the axes into a last one. Reducing a tiny array first raises NumPy's errors."""
    a = _as_ndarray(op.name, a if skipna or op.skips_nan else _searchable(op.name, a, options))
    amax(np.zeros([min(extent, 1) for extent in a.shape], np.uint8), axes)
    reduced = sorted(axis % a.ndim for axis in axes)
    merged = merge_into_last_axis(a, reduced)
    function = op.numpy_function
    if not options.get("keepdims"):
        return compose(op, merged, -1, {}, skipna) if function is None else function(merged, -1)
    # The axis is kept, because a masked scalar would lose the dtype.
    shape = [1 if axis in reduced else extent for axis, extent in enumerate(a.shape)]
    if function is not None:
        return function(merged, -1, keepdims=True).reshape(shape)
    found = compose(op, merged, -1, {"keepdims": True}, skipna)
    if op.result_type is None:
        return found.reshape(shape)
    return op.result_type(*(part.reshape(shape) for part in found))


def compose(op: Reduction, a: Any, axis: Any, options: _Options, skipna: bool) -> Any:
    if op.has_indices and isinstance(axis, tuple):
        return _over_several_axes(op, a, axis, options, skipna)
    if op.extremum == "absmax":
        return (_absmax if op.has_values else _argabsmax)(op.name, a, axis, options)
    if not op.has_indices and skipna and options.keys() <= {"keepdims"}:
        ends = (op.variant(extremum=end, indices=True) for end in ("min", "max"))
        return op.result_type(*(compose(end, a, axis, options, True).values for end in ends))
    if not op.has_indices:
        return op.result_type(*_minmax(op.name, a, axis, options, skipna))
    if op.has_values and skipna:
        return op.result_type(*_skipping_nan(op.extremum, _as_ndarray(op.name, a), axis, options))
    if op.has_values:
        return op.result_type(*_with_index(op, a, axis, options))
    if skipna:
        a = _as_ndarray(op.name, a)
        return op.result_type(*(_skipping_nan(end, a, axis, options)[1] for end in ("min", "max")))
    return op.result_type(*_argminmax(op.name, a, axis, options))
