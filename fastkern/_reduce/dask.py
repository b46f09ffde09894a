"""Reductions of Dask arrays. The same kernels find each chunk's best items, and choose among those.

Tasks receive public functions, which pickle by name, and never a Reduction.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastkern._driver.chunks import meta_for
from fastkern._reduce.dask_tree import Winners, concatenated, narrowed

if TYPE_CHECKING:
    from fastkern._reduce.frame import Reduction

_Function = Callable[..., Any]


class _Steps(NamedTuple):
    """The tasks of one reduction. Until the end, its results keep the reduced axes."""

    axes: tuple[int, ...]
    keepdims: bool
    skipna: bool
    extreme: _Function  # max or min
    with_index: _Function | None  # None if no index is needed
    of_magnitudes: tuple[_Function, _Function] | None  # absmax and argabsmax

    def search(self, a: Any, axes: Any, narrow: bool = False) -> tuple[Any, Any]:
        """A slice of only NaN gets its first index. `narrow` is for an axis of at most 127
        items."""
        if self.with_index is None:
            return self.extreme(a, axes, keepdims=True), 0
        out = None
        if narrow and type(a) is np.ndarray and a.size:
            out = (None, np.empty((*a.shape[:axes], 1, *a.shape[axes + 1 :]), np.int8))
        values, indices = self.with_index(a, axes, out=out, keepdims=True, skipna=self.skipna)
        return values, np.maximum(indices, 0) if self.skipna else indices

    def find(self, chunk: Any) -> tuple[Any, Any]:
        axes = self.axes[0] if len(self.axes) == 1 else self.axes
        if self.of_magnitudes:
            absmax, argabsmax = (partial(f, chunk, axes, keepdims=True) for f in self.of_magnitudes)
            return absmax(), argabsmax() if self.with_index else 0
        is_single = all(chunk.shape[axis] == 1 for axis in self.axes)
        return (chunk, 0) if is_single else self.search(chunk, axes)

    def choose(self, parts: list[Any], indices: list[Any], are_rising: bool) -> tuple[Any, Any]:
        axis = self.axes[0]
        values = concatenated(parts, axis)
        if self.with_index is None:
            return self.search(values, axis)
        if not are_rising:
            together = np.concatenate([np.broadcast_to(i, parts[0].shape) for i in indices], axis)
            order = np.argsort(together, axis)
            values = np.take_along_axis(values, order, axis)
            indices = np.split(np.take_along_axis(together, order, axis), len(parts), axis)
        best, places = self.search(values, axis, narrow=len(parts) < 128)
        # These products take far less time than a gather.
        return best, sum((places == place) * part for place, part in enumerate(indices))

    def shaped(self, result: Any) -> Any:
        return result if self.keepdims else result.squeeze(self.axes)


def _require_items(name: str, winners: Winners) -> None:
    if winners.values is None:
        raise ValueError(f"{name} got a zero-size array, or an axis without items")


def _is_nan(values: Any) -> Any:
    return np.ma.filled(values != values, False)


def _finish_values(name: str, steps: _Steps, warn: _Function | None, winners: Winners) -> Any:
    """`warn` is nanmax or nanmin. Only this last step knows whether a slice held only NaN."""
    _require_items(name, winners)
    values = winners.values if warn is None else warn(winners.values, steps.axes, keepdims=True)
    return steps.shaped(values)


def _finish_indices(name: str, steps: _Steps, worst: float | None, winners: Winners) -> Any:
    """`worst` is given for nanargmax and nanargmin. As in NumPy, a NaN ties with that infinity, so
    the first item then wins."""
    _require_items(name, winners)
    values, indices = winners.values, winners.indices.astype(np.intp)
    if worst is not None:
        if _is_nan(values).any():
            raise ValueError("All-NaN slice encountered")
        indices[np.ma.filled(values == worst, False)] = 0
    elif steps.skipna:
        indices[_is_nan(values) | getattr(values, "mask", False)] = -1
    return steps.shaped(indices)


def _finish_pair(name: str, steps: _Steps, winners: Winners) -> tuple[Any, Any]:
    return _finish_values(name, steps, None, winners), _finish_indices(name, steps, None, winners)


def _reduce(op: Reduction, a: Any, axes: tuple[int, ...], keepdims: bool, skipna: bool) -> Any:
    is_absolute, has_nan = op.extremum == "absmax", a.dtype.kind not in "biuSU"
    plain = op.variant(
        extremum="max" if is_absolute else None, values=True, indices=False, skips_nan=False
    )
    is_nanarg = op.skips_nan and op.has_indices and has_nan and a.dtype.kind not in "mM"
    skipna = skipna or is_nanarg or (op.skips_nan and op.has_values and has_nan)
    steps = _Steps(
        axes,
        keepdims,
        skipna,
        plain.function,
        plain.variant(indices=True).function if op.has_indices or skipna else None,
        (
            op.variant(values=True, indices=False).function,
            op.variant(values=False, indices=True).function,
        )
        if is_absolute
        else None,
    )

    def run(finish: _Function, dtype: Any) -> Any:
        return narrowed(a, axes, op.name, (steps.find, steps.choose, finish), 1, keepdims, dtype)

    if not op.has_values:
        worst = (-np.inf if op.extremum == "max" else np.inf) if is_nanarg else None
        return run(partial(_finish_indices, op.name, steps, worst), np.intp)
    if not op.has_indices:
        dtype = op.function(np.zeros((1, 1), a.dtype), 0).dtype
        return run(
            partial(_finish_values, op.name, steps, op.function if op.skips_nan else None), dtype
        )
    pairs = run(partial(_finish_pair, op.name, steps), object)
    return op.result_type(
        *(
            pairs.map_blocks(operator.itemgetter(i), meta=meta_for(pairs.ndim, dtype))
            for i, dtype in enumerate((a.dtype, np.intp))
        )
    )


def reduce_lazily(op: Reduction, a: Any, axis: Any, keepdims: bool, skipna: bool) -> Any:
    """Return a Dask array, or a named tuple of two."""
    # Reducing a tiny array raises the error for a bad axis or dtype.
    op.function(np.zeros([1 if math.isnan(n) else min(n, 1) for n in a.shape], a.dtype), axis)
    listed = (
        range(a.ndim)
        if axis is None or a.ndim == 0
        else axis
        if isinstance(axis, tuple)
        else (axis,)
    )
    axes = tuple(sorted(operator.index(one) % a.ndim for one in listed))
    if not axes:
        a, axes, keepdims = a[..., None], (a.ndim,), False
    if not a.dtype.isnative:
        a = a.astype(a.dtype.newbyteorder("="))
    if op.extremum == "minmax":
        ends = (op.variant(extremum="min"), op.variant(extremum="max"))
        return op.result_type(*(_reduce(end, a, axes, keepdims, skipna) for end in ends))
    return _reduce(op, a, axes, keepdims, skipna)
