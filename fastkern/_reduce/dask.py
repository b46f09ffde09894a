"""Reductions. Each chunk names its winners with their indices in the whole array, and the same
kernels then choose among those, in the order of their indices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import fastkern as fk
from fastkern._driver.chunks import (
    dask_array_module,
    meta_for,
    plain_chunk,
    require_known_shape,
    starts_of,
)


def _is_nan(a: Any) -> Any:
    return np.asarray(a != a)


def _extremes_quietly(name: str, chunk: Any, axis: Any, keepdims: bool) -> Any:
    """For nanmax and nanmin: only the last step knows whether a slice held nothing but NaN."""
    found = getattr(fk, name.removeprefix("nan"))(chunk, axis, keepdims=keepdims)
    if not _is_nan(found).any():
        return found
    skipping: Any = np.fmax if name == "nanmax" else np.fmin
    return skipping.reduce(plain_chunk(chunk, name), axis, keepdims=keepdims)


def _extremes(name: str, chunk: Any, axis: Any, keepdims: bool) -> Any:
    return getattr(fk, name)(chunk, axis, keepdims=keepdims)


def _reduce_values(name: str, a: Any, axis: Any, keepdims: bool) -> Any:
    early = partial(_extremes_quietly if name.startswith("nan") else _extremes, name)
    meta = meta_for(a.ndim, a.dtype)
    return dask_array_module().reduction(
        a,
        early,
        partial(_extremes, name),
        axis,
        keepdims,
        a.dtype,
        combine=early,
        meta=meta,
        name=name,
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
    chunk: Any, name: str, axis: int | None, starts: Any, shape: Any, block_id: Any = None
) -> Any:
    search, chunk = getattr(fk, name.removeprefix("nan")), plain_chunk(chunk, name)
    indices, is_all_nan = search(chunk, axis, keepdims=True), False
    if (
        name.startswith("nan")
        and chunk.dtype.kind not in "mM"
        and _is_nan(_take(chunk, indices, axis)).any()
    ):
        nans = _is_nan(chunk)
        chunk = np.where(nans, np.array(-np.inf if "max" in name else np.inf, chunk.dtype), chunk)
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
    name: str, along: int | None, is_last: bool, winners: Any, axis: Any, keepdims: bool
) -> Any:
    shape = [
        1 if i in axis else extent
        for i, extent in enumerate(winners.shape)
        if keepdims or i not in axis
    ]
    if along is None:
        winners, along = winners.ravel()[np.argsort(winners["index"], None)], 0
    indices = getattr(fk, name.removeprefix("nan"))(winners["value"], along, keepdims=True)
    chosen = np.take_along_axis(winners, indices, along)
    chosen["is_all_nan"] = winners["is_all_nan"].all(along, keepdims=True)
    if is_last and chosen["is_all_nan"].any():
        raise ValueError("All-NaN slice encountered")
    return chosen.reshape(shape)


def _reduce_indices(name: str, a: Any, axis: int | None, keepdims: bool) -> Any:
    chunks = [(1,) * len(sizes) if axis in (None, i) else sizes for i, sizes in enumerate(a.chunks)]
    meta = meta_for(a.ndim, _winner_type(a.dtype))
    find = partial(
        _find_winners, name=name, axis=axis, starts=list(map(starts_of, a.chunks)), shape=a.shape
    )
    early, last = (partial(_choose, name, axis, is_last) for is_last in (False, True))
    winners = a.map_blocks(find, chunks=chunks, meta=meta)
    return dask_array_module().reduction(
        winners, early, last, axis, keepdims, meta.dtype, combine=early, meta=meta, name=name
    )


def _field(winners: Any, name: str) -> Any:
    return winners.map_blocks(
        lambda chunk: chunk[name].copy(), meta=meta_for(winners.ndim, winners.dtype[name])
    )


def reduce_lazily(name: str, a: Any, axis: Any, keepdims: bool) -> Any:
    """A Dask array, or a plain pair of them."""
    require_known_shape(a)
    getattr(fk, name)(np.zeros([min(extent, 1) for extent in a.shape], a.dtype), axis)  # raises
    if a.ndim == 0:
        a, axis, keepdims = a[None], None, False
    if not a.dtype.isnative:
        a = a.astype(a.dtype.newbyteorder("="))
    a = a.rechunk([tuple(filter(None, sizes)) or (0,) for sizes in a.chunks])
    if name in ("minmax", "argminmax"):
        prefix = name.removesuffix("minmax")
        return tuple(reduce_lazily(prefix + end, a, axis, keepdims) for end in ("min", "max"))
    if name in ("max", "min", "nanmax", "nanmin"):
        return _reduce_values(name, a, axis, keepdims)
    has_values = name.endswith("_with_index")
    winners = _reduce_indices(
        f"arg{name[:3]}" if has_values else name,
        a,
        None if axis is None else axis % a.ndim,
        keepdims,
    )
    return (
        (_field(winners, "value"), _field(winners, "index"))
        if has_values
        else _field(winners, "index")
    )
