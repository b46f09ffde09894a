"""Questions about an array's chunks."""

import math
from itertools import accumulate
from typing import Any

import numpy as np


def require_known_shape(x: Any) -> None:
    if any(math.isnan(extent) for extent in x.shape):
        raise ValueError("the Dask array's chunk sizes are unknown; call its compute_chunk_sizes()")


def starts_of(chunks: tuple[int, ...]) -> tuple[int, ...]:
    return (0, *accumulate(chunks[:-1]))


def with_chunks(x: Any, axis: int, chunks: Any) -> tuple[Any, ...]:
    return (*x.chunks[:axis], chunks, *x.chunks[axis + 1 :])


def meta_for(ndim: int, dtype: Any) -> Any:
    """Tells Dask what a result's chunks are, which it would otherwise find by a trial call."""
    return np.empty((0,) * ndim, dtype)
