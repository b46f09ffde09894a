"""Rounds of tasks, each of which works on a group of a few chunks along one axis.

A transform across n chunks takes about log n rounds of about n tasks. Rechunking so that the axis
is whole would take either one huge task or n**2 small ones.
"""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastkern._driver.chunks import dask_array_module, meta_for, starts_of

# ---- Groups of chunks ----


def _split_axis(chunk: Any, axis: int, *lengths: int) -> Any:
    return chunk.reshape(*chunk.shape[:axis], *lengths, *chunk.shape[axis + 1 :])


def _piece(axis: int, width: int, cut: int, count: int, number: int, chunk: Any) -> Any:
    rows = _split_axis(chunk, axis, chunk.shape[axis] // width, width)
    return rows if count == 1 else np.array_split(rows, count, cut)[number].copy()


def _apply(function: Callable[[Any], Any], axis: int, prepare: Any, parts: list[Any]) -> Any:
    return function(np.concatenate(list(map(prepare, parts)), axis))


def _share(axis: int, start: int, count: int, group: Any) -> Any:
    """It is a copy, so that the group's memory can be freed."""
    return group[(slice(None),) * axis + (slice(start, start + count),)].copy()


def _join(axis: int, cut: int, prepare: Any, parts: list[Any]) -> Any:
    rows = prepare(parts[0]) if len(parts) == 1 else np.concatenate(parts, cut)
    return rows.reshape(
        *rows.shape[:axis], math.prod(rows.shape[axis : axis + 2]), *rows.shape[axis + 2 :]
    )


def in_groups(
    x: Any,
    axis: int,
    function: Callable[[Any], Any],
    width: int,
    count: int,
    distance: int,
    pieces: int = 1,
) -> Any:
    """One round. A group is `count` chunks that are `distance` chunks apart. `function` gets a
    group's items, with the axis split into rows and their `width` items, and returns as many. With
    several `pieces`, it gets a share of the group at a time, so it may mix only the rows."""
    dask = sys.modules["dask"]
    name = f"hadamard-{dask.base.tokenize(x, axis, function, width, count, distance, pieces)}"
    sizes = [math.inf if math.isnan(size) else size for size in x.chunksize]
    sizes[axis : axis + 1] = 0, width
    cut = int(np.argmax(sizes))
    pieces = int(min(pieces, sizes[cut]))
    graph: dict[Any, Any] = {}
    firsts = [block for block in range(x.numblocks[axis]) if block // distance % count == 0]
    for first in itertools.product(
        *(firsts if i == axis else range(n) for i, n in enumerate(x.numblocks))
    ):
        blocks = range(first[axis], first[axis] + count * distance, distance)
        members = [(*first[:axis], block, *first[axis + 1 :]) for block in blocks]
        rows = tuple(x.chunks[axis][block] // width for block in blocks)
        graph |= _tasks_of_group(x.name, name, members, rows, function, axis, width, cut, pieces)
    layers = dask.highlevelgraph.HighLevelGraph.from_collections(name, graph, [x])
    return dask_array_module().Array(layers, name, x.chunks, meta=meta_for(x.ndim, x.dtype))


def _tasks_of_group(
    source: str,
    name: str,
    members: Sequence[tuple[int, ...]],
    rows: tuple[int, ...],
    function: Callable[[Any], Any],
    axis: int,
    width: int,
    cut: int,
    pieces: int,
) -> dict[Any, Any]:
    shares = [partial(_share, axis, *span) for span in zip(starts_of(rows), rows, strict=True)]
    piece = partial(_piece, axis, width, cut, pieces)
    tasks: dict[Any, Any] = {}
    if pieces <= 1:
        group = (f"group-{name}", *members[0])
        whole = partial(_piece, axis, width, cut, 1, 0)
        tasks[group] = (
            partial(_apply, function, axis, whole),
            [(source, *member) for member in members],
        )
        for member, share in zip(members, shares, strict=True):
            tasks[(name, *member)] = (partial(_join, axis, cut, share), [group])
        return tasks
    # Cutting and sharing are tasks of their own, so that no task loads more than its piece.
    for number in range(pieces):
        group = (f"group-{name}", *members[0], number)
        tasks[group] = (
            partial(_apply, function, axis, np.asarray),
            [(f"piece-{name}", *member, number) for member in members],
        )
        for member, share in zip(members, shares, strict=True):
            tasks[(f"piece-{name}", *member, number)] = (partial(piece, number), (source, *member))
            tasks[(f"share-{name}", *member, number)] = (share, group)
    for member in members:
        tasks[(name, *member)] = (
            partial(_join, axis, cut, None),
            [(f"share-{name}", *member, number) for number in range(pieces)],
        )
    return tasks


# ---- Sequency and dyadic order ----


def _bit_reversal(length: int) -> Any:
    indices = np.zeros(1, np.intp)
    while len(indices) < length:
        indices = np.concatenate([2 * indices, 2 * indices + 1])
    return indices


def _swap_digits(axis: int, place: int, group: Any) -> Any:
    """Swaps the digit that counts the rows with that at `place` in a row's index, and reverses
    both."""
    radix, width = group.shape[axis : axis + 2]
    digits, reversal = (
        _split_axis(group, axis + 1, width // radix // place, radix, place),
        _bit_reversal(radix),
    )
    return (
        digits.take(reversal, axis)
        .take(reversal, axis + 2)
        .swapaxes(axis, axis + 2)
        .reshape(group.shape)
    )


def _reverse_high_bits(axis: int, place: int, chunk: Any) -> Any:
    count = chunk.shape[axis] // place
    return (
        _split_axis(chunk, axis, count, place).take(_bit_reversal(count), axis).reshape(chunk.shape)
    )


def _with_chunks_from(x: Any, axis: int, sources: Any) -> Any:
    """`sources` reorders the chunks of each transform along the axis."""
    starts = np.arange(0, x.numblocks[axis], len(sources))
    return x.blocks[(slice(None),) * axis + (np.add.outer(starts, sources).ravel().tolist(),)]


def in_bit_reversed_order(x: Any, axis: int, length: int, most_radix: int) -> Any:
    """The chunks have one length along the axis. That and `length` are powers of two."""
    width, place = x.chunks[axis][0], 1
    count = length // width
    while place < min(width, count):
        radix = min(most_radix, min(width, count) // place)
        x = in_groups(
            x, axis, partial(_swap_digits, axis, place), width, radix, count // place // radix
        )
        place *= radix
    if width > count:
        return x.map_blocks(
            partial(_reverse_high_bits, axis, place), meta=meta_for(x.ndim, x.dtype)
        )
    return _with_chunks_from(x, axis, _bit_reversal(count // place))


def _gray_within(axis: int, is_inverse: bool, chunk: Any, block_id: Any = None) -> Any:
    indices = np.arange(chunk.shape[axis])
    indices ^= (indices >> 1) ^ (block_id[axis] % 2 * (len(indices) // 2))
    return chunk.take(np.argsort(indices) if is_inverse else indices, axis)


def in_gray_code_order(x: Any, axis: int, length: int, is_inverse: bool) -> Any:
    """Item i of the result is item i ^ (i >> 1) of each run of `length`, or the other way round."""
    blocks = np.arange(length // x.chunks[axis][0])
    codes = blocks ^ blocks >> 1
    within, meta = partial(_gray_within, axis, is_inverse), meta_for(x.ndim, x.dtype)
    if is_inverse:
        return _with_chunks_from(x.map_blocks(within, meta=meta), axis, np.argsort(codes))
    return _with_chunks_from(x, axis, codes).map_blocks(within, meta=meta)
