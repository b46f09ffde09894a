"""A tree of tasks that narrows a Dask array down to its best items.

No task is told where its chunk lies. Each result carries the extents of the part of the array that
it stands for, and the task that merges results finds the offsets from those. A task's size thus
does not depend on the number of chunks, and the chunks' sizes need not be known.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastkern._driver.chunks import dask_array_module, meta_for
from fastkern._interop.containers import is_masked

# A task merges so many results. They fill at most about four chunks, or a size that does not
# matter.
_LEAST_FAN_IN, _MOST_FAN_IN, _SMALL_BYTES = 4, 32, 4 << 20


@dataclass(frozen=True)
class Winners:
    """The best items of a part of an array, which has these `extents` along the reduced axes.

    `values` is None if the part has no items. `indices` count the part's reduced axes in C order,
    and may be the single number 0.
    """

    values: Any
    indices: Any
    extents: tuple[int, ...]

    @property
    def size(self) -> int:
        return 0 if self.values is None else int(self.values.size)

    def __sizeof__(self) -> int:
        """A cluster's workers decide by this when to spill."""
        return sum(getattr(part, "nbytes", 0) for part in (self.values, self.indices))


# It gets the values of several parts, their indices among all of those, and whether they rise from
# part to part. It returns the values and indices that are kept.
Choose = Callable[[list[Any], list[Any], bool], tuple[Any, Any]]


def concatenated(parts: list[Any], axis: int) -> Any:
    return (np.ma if any(map(is_masked, parts)) else np).concatenate(parts, axis)


def _placed(nested: Any, depth: int = 0) -> tuple[list[tuple[Winners, list[int]]], list[int]]:
    """Dask nests one list for each reduced axis. Returns each result with its corner, and the
    extents of all of them together."""
    if not isinstance(nested, list):
        return [(nested, [0] * len(nested.extents))], list(nested.extents)
    placed, offset = [], 0
    for item in nested:
        inner, extents = _placed(item, depth + 1)
        for _, corner in inner:
            corner[depth] = offset
        placed += inner
        offset += extents[depth]
    extents[depth] = offset
    return placed, extents


def _flat_index(position: Any, extents: list[int]) -> Any:
    index = 0
    for coordinate, extent in zip(position, extents, strict=True):
        index = index * extent + coordinate
    return index


def _merge(choose: Choose, finish: Any, nested: Any, axis: Any, keepdims: bool) -> Any:
    """Dask passes `axis` and `keepdims`, which the other arguments already know."""
    placed, extents = _placed(nested)
    dtype = np.min_scalar_type(math.prod(extents))
    values, indices, are_rising, last = [], [], True, -1
    for part, corner in placed:
        if part.values is None:
            continue
        start, within = _flat_index(corner, extents), part.indices
        if list(part.extents[1:]) != extents[1:]:
            within = _flat_index(np.unravel_index(within, part.extents), extents)
        values.append(part.values)
        indices.append(np.add(within, dtype.type(start), dtype=dtype, casting="unsafe"))
        are_rising &= start > last
        last = start + _flat_index([extent - 1 for extent in part.extents], extents)
    kept = choose(values, indices, are_rising) if values else (None, 0)
    winners = Winners(kept[0], kept[1], tuple(extents))
    return winners if finish is None else finish(winners)


def _search(
    find: Callable[[Any], tuple[Any, Any]],
    axes: tuple[int, ...],
    chunk: Any,
    axis: Any,
    keepdims: bool,
    computing_meta: bool = False,
) -> Any:
    if computing_meta:  # Dask's trial call has to get an array.
        return chunk
    extents = tuple(chunk.shape[one] for one in axes)
    if is_masked(chunk) and not chunk.mask.any():
        chunk = chunk.data
    values, indices = find(chunk) if all(extents) else (None, 0)
    return Winners(values, indices, extents)


def narrowed(
    a: Any,
    axes: tuple[int, ...],
    name: str,
    steps: tuple[Callable[[Any], tuple[Any, Any]], Choose, Callable[[Winners], Any]],
    kept_items: int,
    keepdims: bool,
    dtype: Any,
) -> Any:
    """The steps find a chunk's values and indices, choose among those of several parts, and turn
    the Winners of whole slices into a chunk of `dtype`. Each slice keeps `kept_items` at a time."""
    find, choose, finish = steps
    sizes = [1 if math.isnan(size) else size for size in a.chunksize]
    result_bytes = (
        a.itemsize * kept_items * math.prod(size for i, size in enumerate(sizes) if i not in axes)
    )
    room = max(_LEAST_FAN_IN * a.itemsize * math.prod(sizes), _SMALL_BYTES)
    fan_in = min(max(room // max(result_bytes, 1), _LEAST_FAN_IN), _MOST_FAN_IN)
    split_every = {}
    for axis in reversed(axes):  # Results that follow each other in C order are merged first.
        split_every[axis] = max(2, min(fan_in, a.numblocks[axis]))
        fan_in //= min(split_every[axis], a.numblocks[axis])
    return dask_array_module().reduction(
        a,
        partial(_search, find, axes),
        partial(_merge, choose, finish),
        axes,
        keepdims,
        dtype,
        split_every,
        combine=partial(_merge, choose, None),
        name=name,
        concatenate=False,
        meta=meta_for(a.ndim if keepdims else a.ndim - len(axes), dtype),
    )
