"""top_k for dtypes that have no kernel, such as complex numbers, strings and objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def top_k_by_sorting(
    a: NDArray[Any], k: int, axis: int, is_largest: bool
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """A stable ascending sort of the reversed items is a stable descending sort, reversed."""
    is_nan, items = a != a, a
    if is_nan.any():  # An object that is NaN would disturb the order of the others.
        first_number = is_nan.argmin(axis, keepdims=True)
        items = np.where(is_nan, np.take_along_axis(a, first_number, axis), a)
    if is_largest:
        order = a.shape[axis] - 1 - np.flip(np.argsort(np.flip(items, axis), axis, "stable"), axis)
    else:
        order = np.argsort(items, axis, "stable")
    best = np.argsort(np.take_along_axis(is_nan, order, axis), axis, "stable").take(
        np.arange(k), axis
    )
    indices = np.take_along_axis(order, best, axis)
    return np.take_along_axis(a, indices, axis), indices
