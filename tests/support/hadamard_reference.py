"""The Hadamard functions in slow NumPy, for valid arguments. Powers of two get their exact bits.
A call that has to be refused, because its integer type lacks a value, raises OverflowError."""

import functools
import math

import numpy as np

import fastkern as fk

# The factors of matrix="kronecker" by a length's odd part, where the length leaves room for them.
KRONECKER_ORDERS = {9: (12, 12), 15: (12, 20), 21: (12, 28), 27: (12, 12, 12)}


def staged_sums(rows):
    """Stage by stage, pairing neighbours first."""
    length = rows.shape[-1]
    for stage in range(length.bit_length() - 1):
        halves = rows.reshape(-1, length >> (stage + 1), 2, 1 << stage)
        low, high = halves[:, :, :1], halves[:, :, 1:]
        rows = np.concatenate([low + high, low - high], axis=2).reshape(rows.shape)
    return rows


def natural_rows(length, order):
    """Which natural row each row of `order` is."""
    if order in ("natural", "hadamard"):
        return np.arange(length)
    reversed_bits = np.arange(length).reshape((2,) * (length.bit_length() - 1)).T.ravel()
    counting = np.arange(length)
    return reversed_bits if order == "dyadic" else reversed_bits[counting ^ counting >> 1]


def base_of(length, matrix):
    """H_m, as the corners of the whole matrix's blocks. Their own tests pin those down."""
    if isinstance(matrix, np.ndarray):
        return matrix
    odd = length // (length & -length)
    if odd == 1:
        return np.ones((1, 1), int)
    if matrix == "kronecker":
        return functools.reduce(np.kron, map(fk.hadamard, KRONECKER_ORDERS[odd]))
    order = {5: 40 if matrix and length % 40 == 0 else 20, 25: 200}.get(odd, 4 * odd)
    return fk.hadamard(order, matrix=matrix)


def rescaled(y, length, norm, scale, inverse):
    power = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}[norm]
    power = 1 - power if inverse else power
    if y.dtype.kind in "iO":
        return y // length if power else y
    divisor = math.sqrt(length) if power == 0.5 else length**power
    return y * y.dtype.type(1 / divisor * (1 if scale is None else scale))


def product(base, y):
    """Python's integers are multiplied in two parts, since a product of objects is slow."""
    if y.dtype.kind != "O":
        return base.astype(y.dtype) @ y
    high, low = ((base @ part.astype("i8")).astype(object) for part in (y >> 40, y % 2**40))
    return (high << 40) + low


def one_axis(x, axis, n, inverse, order, finish, signs=None, block=None, matrix=None):
    x = np.moveaxis(x, axis, -1)[..., :n]
    y = np.concatenate([x, np.zeros((*x.shape[:-1], n - x.shape[-1]), x.dtype)], axis=-1)
    shape, length = y.shape, block or n
    base, rows = base_of(length, matrix), natural_rows(length, order)
    signs = (
        np.ones(1, y.dtype) if signs is None else np.tile(signs, n // len(signs)).astype(y.dtype)
    )
    y = (y if inverse else y * signs).reshape(-1, length)
    y = staged_sums((y[:, np.argsort(rows)] if inverse else y).reshape(len(y), len(base), -1))
    if len(base) > 1 or base[0, 0] != 1:
        y = product(base.T if inverse else base, y)
    y = finish(y.reshape(-1, length))
    return np.moveaxis(y.reshape(shape) * signs if inverse else y[:, rows].reshape(shape), -1, axis)


def check_range(values, dtype):
    limits = np.iinfo(dtype)
    if values.size and not limits.min <= int(values.min()) <= int(values.max()) <= limits.max:
        raise OverflowError


def in_working_type(real_transform, x, dtype, fractional):
    integers = x.dtype.kind in "biu"
    result = np.dtype(dtype or (x.dtype if not integers else "f8" if fractional else "i8"))
    doubles = {result} if integers else {result, x.dtype}
    work = "f8" if doubles & {np.dtype("f8"), np.dtype("c16")} else "f4"
    if result.kind == "i" and fractional:  # sums without limit
        exact = real_transform((x.astype("u1") if x.dtype == bool else x).astype(object))
        check_range(exact, result)
        return exact.astype(result)
    if result.kind == "i":
        work = result
    with np.errstate(all="ignore"):
        real = real_transform(x.real.astype(work)).astype(result)
        if result.kind == "c":
            real.imag = real_transform(
                (x.imag if x.dtype.kind == "c" else np.zeros(x.shape)).astype(work)
            )
    return real


def is_scaled(norm, inverse):
    return norm != "forward" if inverse else norm in ("ortho", "forward")


def transform(
    x,
    n=None,
    axis=-1,
    norm=None,
    *,
    inverse=False,
    order="natural",
    scale=None,
    signs=None,
    block=None,
    matrix=None,
    dtype=None,
):
    n = n or x.shape[axis]

    def finish(y):
        return rescaled(y, block or n, norm, scale, inverse)

    fractional = (
        is_scaled(norm, inverse)
        or scale is not None
        or (signs is not None and signs.dtype.kind != "i")
    )
    if dtype is None and x.dtype == "u8" and not fractional:
        check_range(np.moveaxis(x, axis, -1)[..., :n], "i8")
    return in_working_type(
        lambda part: one_axis(part, axis, n, inverse, order, finish, signs, block, matrix),
        x,
        dtype,
        fractional,
    )


def transform_n(x, s, axes, norm=None, *, inverse=False, order="natural", dtype=None):
    def all_axes(y):
        for axis, n in sorted(zip(axes, s, strict=True), reverse=True):
            y = one_axis(y, axis, n, inverse, order, lambda same: same)
        return rescaled(y, math.prod(s), norm, None, inverse)

    if dtype is None and x.dtype == "u8" and not is_scaled(norm, inverse):
        lengths = dict(zip(axes, s, strict=True))
        check_range(x[tuple(slice(lengths.get(axis)) for axis in range(x.ndim))], "i8")
    return in_working_type(all_axes, x, dtype, is_scaled(norm, inverse))
