"""Random cases of reductions, and NumPy's answers to them."""

import warnings

import numpy as np

from support.arrays import (
    ALL_FLOATS,
    BFLOAT16,
    FLOAT8S,
    ORDERED,
    TIMES,
    contest_values,
    laid_out,
    pick,
    random_shape,
)


def by_numpy(name, a, *args, **kwargs):
    """NumPy's answer. It gets ml_dtypes' floats as float32, since it does not know their NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Odd bytes in bools, and unaligned items, take other paths in NumPy: give it neither.
        plain = (
            a.astype(np.float32)
            if a.dtype in (BFLOAT16, *FLOAT8S)
            else a.view("u1") != 0
            if a.dtype == bool
            else a.copy()
        )
        result = getattr(np, name)(plain, *args, **kwargs)
    return result if name.startswith(("arg", "nanarg")) else result.astype(a.dtype)


def random_case(rng, dtypes=ORDERED):
    a = laid_out(rng, contest_values(rng, random_shape(rng), pick(rng, dtypes)))
    return a, pick(rng, [None, *range(-a.ndim, a.ndim)]), bool(rng.random() < 0.3)


def has_all_nan_slice(a, axis):
    return (a.dtype in ALL_FLOATS or a.dtype in TIMES) and np.isnan(a).all(axis).any()


def random_axes(rng, ndim):
    """Any of the axes, in any order and counted from either end."""
    chosen = rng.permutation(ndim)[: pick(rng, [2, 2, rng.integers(ndim + 1)])]
    return tuple(int(axis) - pick(rng, [0, ndim]) for axis in chosen)


def merged(a, axis):
    """The array with the reduced axes as one last axis."""
    axes = range(a.ndim) if axis is None else sorted(np.atleast_1d(axis).astype(int) % a.ndim)
    kept = a.ndim - len(axes)
    return np.moveaxis(np.asarray(a), axes, range(kept, a.ndim)).reshape(
        *np.delete(a.shape, axes), -1
    )


def skipping_nan(name, a, axis):
    """The values and indices for skipna. The index is that of the first item that has the value."""
    rows = merged(a, axis)
    values = by_numpy(f"nan{name}", rows, -1, keepdims=True)
    matches = (rows.view("u1") != 0 if a.dtype == bool else rows) == values
    return values[..., 0][()], np.where(matches.any(-1), matches.argmax(-1), -1)[()]
