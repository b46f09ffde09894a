"""top_k by a stable sort of each item's rank among the distinct values."""

import numpy as np

from support.arrays import ALL_FLOATS, assert_same, assert_same_bits

MODES = ["largest", "smallest"]


def best_indices(a, k, axis=-1, mode="largest"):
    if axis is None:
        a, axis = a.reshape(-1), 0
    a = a.astype(a.dtype.newbyteorder("=")) if not a.dtype.isnative else a
    a = (
        a.astype(np.float64)
        if a.dtype in ALL_FLOATS
        else a.view("u1") != 0
        if a.dtype == bool
        else a
    )
    ranks = np.unique(a.ravel(), return_inverse=True)[1].reshape(a.shape)
    ranks = np.where(a != a, a.size, -ranks if mode == "largest" else ranks)
    return np.argsort(ranks, axis, kind="stable").take(range(k), axis)


def assert_top_k(backend, a, k, axis=-1, mode="largest"):
    values, indices = backend.top_k(a, k, axis=axis, mode=mode)
    assert_same(indices, best_indices(a, k, axis, mode))
    want = a.reshape(-1)[indices] if axis is None else np.take_along_axis(a, indices, axis)
    (assert_same if a.dtype == bool else assert_same_bits)(values, want)
