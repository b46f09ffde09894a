"""The gaps between a record's fields, which may hold fields that a view dropped."""

from typing import Any

import numpy as np


def has_gaps(dtype: Any) -> bool:
    dtype = dtype.base
    if dtype.names is None or dtype.kind != "V":
        return False
    end = 0
    for name in dtype.names:
        field, offset = dtype.fields[name][:2]
        if offset != end or has_gaps(field):
            return True
        end += field.itemsize
    return bool(end != dtype.itemsize)


def _bytes_in_fields(dtype: Any) -> Any:
    """For each byte of an item, whether some field holds it."""
    if not has_gaps(dtype):
        return np.ones(dtype.itemsize, bool)
    if dtype.subdtype is not None:
        return np.resize(_bytes_in_fields(dtype.base), dtype.itemsize)
    is_held = np.zeros(dtype.itemsize, bool)
    for name in dtype.names:
        field, offset = dtype.fields[name][:2]
        is_held[offset : offset + field.itemsize] |= _bytes_in_fields(field)
    return is_held


def find_gaps(dtype: Any) -> list[list[int]]:
    """Return the first byte of each gap, and the byte after its last."""
    edges = np.flatnonzero(np.diff(_bytes_in_fields(dtype), prepend=True, append=True))
    gaps: list[list[int]] = edges.reshape(-1, 2).tolist()
    return gaps
