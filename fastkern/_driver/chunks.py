"""Questions about an array's chunks."""

import math
import sys
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from fastkern._interop.containers import is_masked, to_plain


def dask_array_module() -> Any:
    """It is loaded, since one of its arrays was given."""
    return sys.modules["dask.array"]


def plain_chunk(chunk: Any, name: str) -> Any:
    """Only a task can tell what a chunk really is. A GPU library's array stays as it is."""
    if is_masked(chunk) and not chunk.mask.any():
        return chunk.data
    if hasattr(type(chunk), "__cuda_array_interface__"):
        return chunk
    return to_plain(chunk, name, "a Dask chunk")


def require_known_lengths(x: Any, name: str, axes: Iterable[int]) -> None:
    for axis in axes:
        if math.isnan(x.shape[axis]):
            raise ValueError(
                f"{name} has to know the chunk sizes along axis {axis % x.ndim}; call the Dask "
                "array's "
                "compute_chunk_sizes()"
            )


def without_empty_chunks(x: Any) -> Any:
    """An axis whose chunk sizes are unknown stays as it is."""
    known = {axis: sizes for axis, sizes in enumerate(x.chunks) if not math.isnan(x.shape[axis])}
    return x.rechunk({axis: tuple(filter(None, sizes)) or (0,) for axis, sizes in known.items()})


def chunk_bytes(x: Any) -> int:
    """Those of the largest chunk. An unknown length counts as 1."""
    return int(x.itemsize * math.prod(size for size in x.chunksize if not math.isnan(size)))


def starts_of(chunks: tuple[int, ...]) -> tuple[int, ...]:
    return (0, *accumulate(chunks[:-1]))


def with_chunks(x: Any, axis: int, chunks: Any) -> tuple[Any, ...]:
    return (*x.chunks[:axis], chunks, *x.chunks[axis + 1 :])


def meta_for(ndim: int, dtype: Any) -> Any:
    """Tells Dask what a result's chunks are, which it would otherwise find by a trial call."""
    return np.empty((0,) * ndim, dtype)


def rechunked(x: Any, chunks: Any) -> Any:
    """Left to itself, Dask goes through chunks of 128 MiB, however small the user's are."""
    return x.rechunk(chunks, block_size_limit=max(1, chunk_bytes(x)))
