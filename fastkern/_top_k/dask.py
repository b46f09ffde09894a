"""top_k of a Dask array. Each chunk yields its best k items, with their indices in the whole array.
The same kernels then choose among the candidates of a few chunks at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastkern._driver.chunks import (
    dask_array_module,
    indexed_item_type,
    meta_for,
    plain_chunk,
    require_known_shape,
    starts_of,
    with_chunks,
    without_empty_chunks,
)
from fastkern._reduce import ValuesAndIndices

# It takes an array, k and an axis.
_Select = Callable[..., ValuesAndIndices]


def _find_candidates(
    chunk: Any,
    select: _Select,
    k: int,
    axis: int | None,
    starts: Any,
    shape: Any,
    block_id: Any = None,
) -> Any:
    """The candidates of a flat selection lie along the last axis."""
    chunk = plain_chunk(chunk, "top_k")
    values, indices = select(
        chunk, min(k, chunk.size if axis is None else chunk.shape[axis]), axis=axis
    )
    candidates = np.empty(values.shape, indexed_item_type(chunk.dtype))
    candidates["value"] = values
    corner = [along[number] for along, number in zip(starts, block_id, strict=True)]
    if axis is not None:
        candidates["index"] = indices + corner[axis]
        return candidates
    within = np.unravel_index(indices, chunk.shape)
    candidates["index"] = np.ravel_multi_index(tuple(map(np.add, corner, within)), shape)
    return candidates.reshape((1,) * (chunk.ndim - 1) + (-1,))


def _flatten(nested: Any) -> list[Any]:
    return (
        [part for item in nested for part in _flatten(item)]
        if isinstance(nested, list)
        else [nested]
    )


def _choose(
    select: _Select, k: int, along: int, is_flat: bool, parts: Any, axis: Any, keepdims: bool
) -> Any:
    """Dask passes `axis` and `keepdims`, which `along` and `is_flat` already tell."""
    candidates = np.concatenate(_flatten(parts), along)
    if is_flat:  # The chunks' order is then not that of their candidates' indices.
        candidates = candidates[..., np.argsort(candidates["index"], None)]
    places = select(candidates["value"], min(k, candidates.shape[along]), axis=along).indices
    return np.take_along_axis(candidates, places, along)


def _field(name: str, is_flat: bool, candidates: Any) -> Any:
    return candidates[name].flatten() if is_flat else candidates[name].copy()


def top_k_lazily(
    function: Callable[..., ValuesAndIndices], a: Any, k: int, axis: int | None, mode: str
) -> ValuesAndIndices:
    require_known_shape(a)
    a = without_empty_chunks(a if a.ndim else a[None])
    is_flat, along = axis is None, a.ndim - 1 if axis is None else axis
    select, meta = partial(function, mode=mode), meta_for(a.ndim, indexed_item_type(a.dtype))
    starts = list(map(starts_of, a.chunks))
    find = partial(_find_candidates, select=select, k=k, axis=axis, starts=starts, shape=a.shape)
    choose = partial(_choose, select, k, along, is_flat)
    # The sizes along the reduced axes are never used, so they are left as the input's.
    chosen = dask_array_module().reduction(
        a.map_blocks(find, meta=meta),
        choose,
        choose,
        axis,
        True,
        meta.dtype,
        combine=choose,
        concatenate=False,
        meta=meta,
        name="top_k",
    )
    layout = (
        {"chunks": ((k,),), "drop_axis": range(a.ndim - 1)}
        if is_flat
        else {"chunks": with_chunks(a, along, (k,))}
    )
    ndim = 1 if is_flat else a.ndim
    values, indices = (
        chosen.map_blocks(
            partial(_field, name, is_flat), meta=meta_for(ndim, meta.dtype[name]), **layout
        )
        for name in ("value", "index")
    )
    return ValuesAndIndices(values, indices)
