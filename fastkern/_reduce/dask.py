"""Reductions of Dask arrays. Each chunk yields its best items, with their indices in the whole
array. The same kernels then choose among those items, in the order of their indices.

Tasks receive public functions, which pickle by name, and never a Reduction.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkern._driver.chunks import (
    dask_array_module,
    indexed_item_type,
    meta_for,
    plain_chunk,
    require_known_shape,
    starts_of,
    without_empty_chunks,
)
from fastkern._reduce.composites import merge_into_last_axis

if TYPE_CHECKING:
    from fastkern._reduce.frame import Reduction

_Function = Callable[..., Any]
_Axes = tuple[int, ...]


def _extrema(function: _Function, chunk: Any, axis: Any, keepdims: bool) -> Any:
    return function(chunk, axis, keepdims=keepdims)


def _extrema_skipping_nan(with_index: _Function, chunk: Any, axis: Any, keepdims: bool) -> Any:
    return with_index(chunk, axis, keepdims=keepdims, skipna=True).values


def _reduce_values(op: Reduction, a: Any, axes: _Axes, keepdims: bool, skipna: bool) -> Any:
    early = last = partial(_extrema, op.function)
    if skipna or op.skips_nan:
        early = partial(_extrema_skipping_nan, op.variant(indices=True, skips_nan=False).function)
        # For the warning of nanmax, only the last step knows whether a slice held only NaN.
        last = early if skipna else last
    dtype = op.function(np.zeros((1, 1), a.dtype), 0).dtype
    meta = meta_for(a.ndim, dtype)
    return dask_array_module().reduction(
        a, early, last, axes, keepdims, dtype, combine=early, meta=meta, name=op.name
    )


def _search_skipping_nan(with_index: _Function, a: Any, axis: Any, keepdims: bool) -> Any:
    """A slice of only NaN gives its first index, so that its winner is a NaN."""
    return np.maximum(with_index(a, axis, keepdims=keepdims, skipna=True).indices, 0)


def _find_winners(
    chunk: Any,
    name: str,
    search: _Function,
    axes: _Axes,
    starts: Any,
    shape: Any,
    block_id: Any = None,
) -> Any:
    chunk = plain_chunk(chunk, name)
    indices = search(chunk, axes, keepdims=True)
    winners = np.zeros(indices.shape, indexed_item_type(chunk.dtype))
    position = list(np.indices(indices.shape, sparse=True))
    stride = 1
    for axis in reversed(axes):
        indices, position[axis] = np.divmod(indices, chunk.shape[axis])
        winners["index"] += (starts[axis][block_id[axis]] + position[axis]) * stride
        stride *= shape[axis]
    winners["value"] = chunk[tuple(position)]
    return winners


def _choose(search: _Function, winners: Any, axis: _Axes, keepdims: bool) -> Any:
    rows = merge_into_last_axis(winners, axis)
    if len(axis) > 1:  # The chunks' order is then not that of their winners' indices.
        rows = np.take_along_axis(rows, np.argsort(rows["index"], -1), -1)
    chosen = np.take_along_axis(rows, search(rows["value"], -1, keepdims=True), -1)[..., 0]
    return np.expand_dims(chosen, axis) if keepdims else chosen


def _reduce_winners(op: Reduction, a: Any, axes: _Axes, keepdims: bool, skipna: bool) -> Any:
    chunks = [(1,) * len(sizes) if i in axes else sizes for i, sizes in enumerate(a.chunks)]
    meta = meta_for(a.ndim, indexed_item_type(a.dtype))
    search = (
        partial(_search_skipping_nan, op.variant(values=True, skips_nan=False).function)
        if skipna
        else op.variant(values=False, skips_nan=False).function
    )
    starts = list(map(starts_of, a.chunks))
    find = partial(
        _find_winners, name=op.name, search=search, axes=axes, starts=starts, shape=a.shape
    )
    winners, choose = a.map_blocks(find, chunks=chunks, meta=meta), partial(_choose, search)
    return dask_array_module().reduction(
        winners, choose, choose, axes, keepdims, meta.dtype, combine=choose, meta=meta, name=op.name
    )


def _field(name: str, winners: Any) -> Any:
    return winners[name].copy()


def _indices_or_minus_one(winners: Any) -> Any:
    return np.where(winners["value"] != winners["value"], -1, winners["index"])


def _nanarg_indices(worst: float, winners: Any) -> Any:
    """As in NumPy, a NaN ties with the worst infinity, so the first item then wins."""
    if np.any(winners["value"] != winners["value"]):
        raise ValueError("All-NaN slice encountered")
    return np.where(winners["value"] == worst, 0, winners["index"])


def _reduce_indices(op: Reduction, a: Any, axes: _Axes, keepdims: bool, skipna: bool) -> Any:
    is_nanarg = op.skips_nan and a.dtype.kind not in "biumMSU"
    winners = _reduce_winners(op, a, axes, keepdims, skipna or is_nanarg)
    to_indices: _Function = _indices_or_minus_one if skipna else partial(_field, "index")
    if is_nanarg:
        to_indices = partial(_nanarg_indices, -np.inf if op.extremum == "max" else np.inf)
    indices = winners.map_blocks(to_indices, meta=meta_for(winners.ndim, np.intp))
    if not op.has_values:
        return indices
    values = winners.map_blocks(partial(_field, "value"), meta=meta_for(winners.ndim, a.dtype))
    return op.result_type(values, indices)


def reduce_lazily(op: Reduction, a: Any, axis: Any, keepdims: bool, skipna: bool) -> Any:
    """Return a Dask array, or a named tuple of two."""
    require_known_shape(a)
    # Reducing a tiny array raises the error for a bad axis or dtype.
    op.function(np.zeros([min(extent, 1) for extent in a.shape], a.dtype), axis)
    if a.ndim == 0:
        a, axis, keepdims = a[None], None, False
    if not a.dtype.isnative:
        a = a.astype(a.dtype.newbyteorder("="))
    a = without_empty_chunks(a)
    if op.extremum == "minmax":
        ends = (op.variant(extremum="min"), op.variant(extremum="max"))
        return op.result_type(*(reduce_lazily(end, a, axis, keepdims, skipna) for end in ends))
    listed = range(a.ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    axes = tuple(sorted(operator.index(one) % a.ndim for one in listed))
    return (_reduce_indices if op.has_indices else _reduce_values)(op, a, axes, keepdims, skipna)
