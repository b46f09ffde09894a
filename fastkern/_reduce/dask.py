"""Reductions of Dask arrays. Each chunk yields its best items, with their indices in the whole
array. The same kernels then choose among those items, in the order of their indices.

Tasks receive public functions, which pickle by name, and never a Reduction.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkern._driver.chunks import (
    dask_array_module,
    meta_for,
    plain_chunk,
    require_known_shape,
    starts_of,
)

if TYPE_CHECKING:
    from fastkern._reduce.frame import Reduction

_Function = Callable[..., Any]


def _is_nan(a: Any) -> Any:
    return np.asarray(a != a)


def _extrema(function: _Function, chunk: Any, axis: Any, keepdims: bool) -> Any:
    return function(chunk, axis, keepdims=keepdims)


def _extrema_without_warning(
    name: str, function: _Function, ufunc: np.ufunc, chunk: Any, axis: Any, keepdims: bool
) -> Any:
    """For nanmax and nanmin, where only the last step knows whether a slice held only NaN.
    `function` does not skip NaN, and `ufunc` does."""
    found = function(chunk, axis, keepdims=keepdims)
    if not _is_nan(found).any():
        return found
    return ufunc.reduce(plain_chunk(chunk, name), axis, keepdims=keepdims)


def _reduce_values(op: Reduction, a: Any, axis: Any, keepdims: bool) -> Any:
    early = last = partial(_extrema, op.function)
    if op.skips_nan:
        function = op.variant(skips_nan=False).function
        ufunc = np.fmax if op.extremum == "max" else np.fmin
        early = partial(_extrema_without_warning, op.name, function, ufunc)
    meta = meta_for(a.ndim, a.dtype)
    return dask_array_module().reduction(
        a, early, last, axis, keepdims, a.dtype, combine=early, meta=meta, name=op.name
    )


def _winner_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(
        [("index", np.intp), ("value", dtype), ("is_all_nan", bool)], align=not dtype.hasobject
    )


def _take(a: Any, indices: Any, axis: int | None) -> Any:
    return (
        a[np.unravel_index(indices, a.shape)]
        if axis is None
        else np.take_along_axis(a, indices, axis)
    )


def _find_winners(
    chunk: Any,
    name: str,
    search: _Function,
    nan_value: float | None,
    axis: int | None,
    starts: Any,
    shape: Any,
    block_id: Any = None,
) -> Any:
    """`nan_value` is the infinity that a NaN counts as, or None if a NaN wins."""
    chunk = plain_chunk(chunk, name)
    indices, is_all_nan = search(chunk, axis, keepdims=True), False
    if (
        nan_value is not None
        and chunk.dtype.kind not in "mM"
        and _is_nan(_take(chunk, indices, axis)).any()
    ):
        nans = _is_nan(chunk)
        chunk = np.where(nans, np.array(nan_value, chunk.dtype), chunk)
        indices, is_all_nan = search(chunk, axis, keepdims=True), nans.all(axis, keepdims=True)
    winners = np.empty(indices.shape, _winner_type(chunk.dtype))
    winners["value"], winners["is_all_nan"] = _take(chunk, indices, axis), is_all_nan
    corner = [along[number] for along, number in zip(starts, block_id, strict=True)]
    if axis is None:
        within = np.unravel_index(indices.item(), chunk.shape)
        winners["index"] = np.ravel_multi_index(tuple(np.add(corner, within)), shape)
    else:
        winners["index"] = indices + corner[axis]
    return winners


def _choose(
    search: _Function, along: int | None, is_last: bool, winners: Any, axis: Any, keepdims: bool
) -> Any:
    shape = [
        1 if i in axis else extent
        for i, extent in enumerate(winners.shape)
        if keepdims or i not in axis
    ]
    if along is None:
        winners, along = winners.ravel()[np.argsort(winners["index"], None)], 0
    indices = search(winners["value"], along, keepdims=True)
    chosen = np.take_along_axis(winners, indices, along)
    chosen["is_all_nan"] = winners["is_all_nan"].all(along, keepdims=True)
    if is_last and chosen["is_all_nan"].any():
        raise ValueError("All-NaN slice encountered")
    return chosen.reshape(shape)


def _reduce_indices(op: Reduction, a: Any, axis: int | None, keepdims: bool) -> Any:
    if op.skips_nan and a.dtype.name == "float8_e4m3fn":
        a = a.astype(np.float32)  # A NaN has to count as an infinity, which that dtype lacks.
    chunks = [(1,) * len(sizes) if axis in (None, i) else sizes for i, sizes in enumerate(a.chunks)]
    meta = meta_for(a.ndim, _winner_type(a.dtype))
    search = op.variant(values=False, skips_nan=False).function
    nan_value = (-np.inf if op.extremum == "max" else np.inf) if op.skips_nan else None
    find = partial(
        _find_winners,
        name=op.name,
        search=search,
        nan_value=nan_value,
        axis=axis,
        starts=list(map(starts_of, a.chunks)),
        shape=a.shape,
    )
    early, last = (partial(_choose, search, axis, is_last) for is_last in (False, True))
    winners = a.map_blocks(find, chunks=chunks, meta=meta)
    return dask_array_module().reduction(
        winners, early, last, axis, keepdims, meta.dtype, combine=early, meta=meta, name=op.name
    )


def _field(winners: Any, name: str) -> Any:
    return winners.map_blocks(
        lambda chunk: chunk[name].copy(), meta=meta_for(winners.ndim, winners.dtype[name])
    )


def reduce_lazily(op: Reduction, a: Any, axis: Any, keepdims: bool) -> Any:
    """Return a Dask array, or a named tuple of two."""
    require_known_shape(a)
    # Reducing a tiny array raises the error for a bad axis or dtype.
    op.function(np.zeros([min(extent, 1) for extent in a.shape], a.dtype), axis)
    if a.ndim == 0:
        a, axis, keepdims = a[None], None, False
    if not a.dtype.isnative:
        a = a.astype(a.dtype.newbyteorder("="))
    a = a.rechunk([tuple(filter(None, sizes)) or (0,) for sizes in a.chunks])
    if op.extremum == "minmax":
        ends = (op.variant(extremum="min"), op.variant(extremum="max"))
        return op.result_type(*(reduce_lazily(end, a, axis, keepdims) for end in ends))
    if not op.has_indices:
        return _reduce_values(op, a, axis, keepdims)
    winners = _reduce_indices(op, a, None if axis is None else axis % a.ndim, keepdims)
    indices = _field(winners, "index")
    return op.result_type(_field(winners, "value"), indices) if op.has_values else indices
