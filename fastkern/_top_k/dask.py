"""top_k of a Dask array. Each chunk yields its best k items. The same kernels then choose among the
candidates of a few chunks at a time."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastkern._driver.chunks import meta_for
from fastkern._reduce import ValuesAndIndices
from fastkern._reduce.dask_tree import Winners, narrowed

# It takes an array, k and an axis.
_Select = Callable[..., ValuesAndIndices]


def _find(select: _Select, k: int, axis: int | None, chunk: Any) -> ValuesAndIndices:
    return select(chunk, min(k, chunk.size if axis is None else chunk.shape[axis]), axis=axis)


def _choose(
    select: _Select, k: int, axis: int, parts: list[Any], part_indices: list[Any], are_rising: bool
) -> tuple[Any, Any]:
    values, indices = np.concatenate(parts, axis), np.concatenate(part_indices, axis)
    if not are_rising:  # Only a flat selection comes here, and its candidates have one axis.
        order = np.argsort(indices)
        values, indices = values[order], indices[order]
    best, places = select(values, min(k, values.shape[axis]), axis=axis)
    return best, np.take_along_axis(indices, places, axis)


def _finish(k: int, axis: int, winners: Winners) -> tuple[Any, Any]:
    found = 0 if winners.values is None else winners.values.shape[axis]
    if found < k:
        raise ValueError(f"k(={k}) is more than the {found} items that there are to choose from")
    return winners.values, winners.indices.astype(np.intp)


def top_k_lazily(
    function: Callable[..., ValuesAndIndices], a: Any, k: int, axis: int | None, mode: str
) -> ValuesAndIndices:
    a, along, dtypes = a if a.ndim else a[None], axis or 0, (a.dtype, np.intp)
    select, axes = partial(function, mode=mode), tuple(range(a.ndim)) if axis is None else (axis,)
    if k == 0:  # One chunk along the axes then gives the result's shape.
        first = a.blocks[tuple(0 if i in axes else slice(None) for i in range(a.ndim))]
        meta = meta_for(a.ndim - len(axes), object)
        pairs = first.map_blocks(partial(_find, select, k, axis), drop_axis=axes, meta=meta)
    else:
        steps = (
            partial(_find, select, k, axis),
            partial(_choose, select, k, along),
            partial(_finish, k, along),
        )
        pairs = narrowed(a, axes, "top_k", steps, k, False, object)
    chunks = (*pairs.chunks[:along], (k,), *pairs.chunks[along:])
    return ValuesAndIndices(
        *(
            pairs.map_blocks(
                operator.itemgetter(i),
                new_axis=along,
                chunks=chunks,
                meta=meta_for(len(chunks), dtype),
            )
            for i, dtype in enumerate(dtypes)
        )
    )
