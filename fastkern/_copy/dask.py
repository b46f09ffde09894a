"""Computes only the chunks of a Dask array that hold its first items."""

import math
from typing import Any


def compute_first_items(a: Any, count: int, is_fortran: bool) -> Any:
    """Returns a corner of the array. Its first `count` items are those of the whole array."""
    if math.isnan(a.size) or a.size == 0:
        return a.compute()
    shape, cuts = a.shape[::-1] if is_fortran else a.shape, []
    for axis in range(a.ndim):
        rows = -(-count // math.prod(shape[axis + 1 :]))
        cuts.append(slice(max(rows, 1)))
    return a[tuple(cuts[::-1] if is_fortran else cuts)].compute()
