"""Questions about an array's chunks."""

import math
import sys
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


def require_known_shape(x: Any) -> None:
    if any(math.isnan(extent) for extent in x.shape):
        raise ValueError("the Dask array's chunk sizes are unknown; call its compute_chunk_sizes()")


def without_empty_chunks(x: Any) -> Any:
    return x.rechunk([tuple(filter(None, sizes)) or (0,) for sizes in x.chunks])


def starts_of(chunks: tuple[int, ...]) -> tuple[int, ...]:
    return (0, *accumulate(chunks[:-1]))


def with_chunks(x: Any, axis: int, chunks: Any) -> tuple[Any, ...]:
    return (*x.chunks[:axis], chunks, *x.chunks[axis + 1 :])


def indexed_item_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The record in which a chunk reports an item with its index in the whole array."""
    return np.dtype([("index", np.intp), ("value", dtype)], align=not dtype.hasobject)


def meta_for(ndim: int, dtype: Any) -> Any:
    """Tells Dask what a result's chunks are, which it would otherwise find by a trial call."""
    return np.empty((0,) * ndim, dtype)


def rechunked(x: Any, chunks: Any) -> Any:
    """Left to itself, Dask goes through chunks of 128 MiB, however small the user's are."""
    return x.rechunk(chunks, block_size_limit=max(1, math.prod(x.chunksize) * x.itemsize))
