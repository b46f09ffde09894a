"""Hadamard transforms. An axis that spans chunks is split as H_(a*b) = kron(H_a, H_b): the low
strides lie inside each chunk, and a rechunk brings the high ones together. The stages keep their
order, and the values their working type, so powers of two give the bits of a single call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastkern as fk
from fastkern._driver.chunks import (
    dask_array_module,
    meta_for,
    plain_chunk,
    require_known_shape,
    with_chunks,
)
from fastkern._hadamard import dask_integers as integers
from fastkern._hadamard import matrices
from fastkern._interop.containers import to_plain
from fastkern._interop.context import tensor_as_array


def _function(inverse: bool) -> Any:
    return fk.ifwht if inverse else fk.fwht


def _unscaled(inverse: bool) -> str:
    return "forward" if inverse else "backward"


def _working_type(source: np.dtype[Any], result: np.dtype[Any]) -> np.dtype[Any]:
    is_double = any(dtype.name in ("float64", "complex128") for dtype in (source, result))
    return np.dtype((("f4", "f8"), ("c8", "c16"))[result.kind == "c"][is_double])


def _resized(x: Any, axis: int, length: int) -> Any:
    missing = length - x.shape[axis]
    if missing <= 0:
        return x[(slice(None),) * axis + (slice(length),)]
    shape = (*x.shape[:axis], missing, *x.shape[axis + 1 :])
    chunks = with_chunks(x, axis, max(x.chunks[axis]) or "auto")
    da = dask_array_module()
    return da.concatenate([x, da.zeros(shape, dtype=x.dtype, chunks=chunks)], axis)


def _call_with_signs(chunk: Any, signs: Any, function: Any) -> Any:
    return function(chunk, signs=signs.ravel())


def _in_each_chunk(x: Any, inverse: bool, signs: Any, **options: Any) -> Any:
    """`signs` is None, or repeats along the axis. No task gets more of it than its share."""
    axis, function = options["axis"], partial(_function(inverse), **options)
    meta = meta_for(x.ndim, options["dtype"])
    if signs is None or len(signs) == options.get("block"):
        return x.map_blocks(partial(function, signs=signs), meta=meta)
    da = dask_array_module()
    repeated = da.tile(da.from_array(signs, max(x.chunks[axis])), x.shape[axis] // len(signs))
    aligned = repeated.rechunk((x.chunks[axis],))[(slice(None),) + (None,) * (x.ndim - 1 - axis)]
    return da.map_blocks(_call_with_signs, x, aligned, function, chunks=x.chunks, meta=meta)


def _rechunked(x: Any, chunks: Any) -> Any:
    """Left to itself, Dask goes through chunks of 128 MiB, however small the user's are."""
    return x.rechunk(chunks, block_size_limit=max(1, math.prod(x.chunksize) * x.itemsize))


def _stages(
    x: Any,
    axis: int,
    inverse: bool,
    work: np.dtype[Any],
    order: str = "natural",
    block: int | None = None,
    matrix: Any = None,
    signs: Any = None,
) -> Any:
    """The unscaled transform in the working type."""
    length, longest = block or x.shape[axis], max(x.chunks[axis])
    common = {"axis": axis, "norm": _unscaled(inverse), "dtype": work}
    base = matrices.dense_base(length, matrix)
    low = math.gcd(length // len(base), 1 << longest.bit_length() - 1)
    if length <= longest or low == 1 or order not in ("natural", "hadamard"):
        whole_transforms = _rechunked(x, {axis: max(1, longest // length) * length})
        return _in_each_chunk(
            whole_transforms, inverse, signs, order=order, block=length, matrix=matrix, **common
        )
    x = _in_each_chunk(_rechunked(x, {axis: low}), inverse, signs, **common)
    before, rows, after = x.chunks[:axis], x.numblocks[axis], x.chunks[axis + 1 :]
    by_rows = x.map_blocks(
        np.expand_dims,
        axis,
        new_axis=axis + 1,
        chunks=(*before, (1,) * rows, (low,), *after),
        meta=meta_for(x.ndim + 1, work),
    )
    high = length // low
    by_columns = _rechunked(by_rows, {axis: high, axis + 1: max(1, low // high)})
    mixed = _in_each_chunk(
        by_columns, inverse, None, matrix=base if len(base) > 1 else None, **common
    )
    return _rechunked(mixed, by_rows.chunks).map_blocks(
        np.squeeze, axis, drop_axis=axis + 1, chunks=x.chunks, meta=meta_for(x.ndim, work)
    )


def _scaled_sums(
    x: Any,
    sum_in: Callable[[Any, np.dtype[Any]], Any],
    axis: int,
    inverse: bool,
    length: int,
    dtype: np.dtype[Any],
    options: dict[str, Any],
) -> Any:
    """`sum_in(x, work)` is the unscaled transform, whose sums have `length` terms. They are scaled
    once, get the inverse's signs and are narrowed, all by a transform of length 1."""
    norm, signs = options["norm"], options.get("signs")
    divides = (norm or "backward") != _unscaled(inverse)
    finish = partial(
        _in_each_chunk,
        inverse=True,
        signs=signs if inverse else None,
        axis=axis,
        block=1,
        dtype=dtype,
    )
    if dtype.kind != "i":
        divisor = math.sqrt(length) if norm == "ortho" else length if divides else 1
        scale = 1 / divisor * (1 if options.get("scale") is None else options["scale"])
        return finish(sum_in(x, _working_type(x.dtype, dtype)), norm="forward", scale=scale)
    if not divides:
        if options["dtype"] is None and x.dtype.kind == "u":  # refuses what int64 cannot hold
            x = x.map_blocks(partial(fk.fwht, block=1), meta=meta_for(x.ndim, dtype))
        return finish(sum_in(x, dtype), norm="forward")
    largest_sign = 1 if signs is None else max(1, int(signs.max()), -int(signs.min()))
    bits = integers.limb_bits(length * largest_sign)
    quotients = dask_array_module().map_blocks(
        partial(integers.floor_quotient, bits=bits, divisor=length),
        *(sum_in(limb, np.dtype(np.int64)) for limb in integers.limbs_of(x, bits)),
        meta=meta_for(x.ndim, np.int64),
    )
    return finish(quotients, norm="backward")  # which divides by 1, and so checks the range


def _plain_and_resized(x: Any, name: str, lengths: dict[int, int]) -> Any:
    x = x.map_blocks(plain_chunk, name, meta=meta_for(x.ndim, x.dtype))
    for axis, length in lengths.items():
        x = _resized(x, axis, length)
    return x


def _frozen(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Copies of valid arguments, so that later changes to them do not reach the tasks."""

    def copied(what: str, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        if what in ("signs", "matrix"):
            return to_plain(tensor_as_array(value), name, what).copy()
        readers: dict[str, Any] = {"block": operator.index, "scale": float, "dtype": np.dtype}
        return readers[what](value)

    return {what: copied(what, value) for what, value in options.items()}


def _check(x: Any, out: Any) -> None:
    if out is not None:
        raise TypeError("a Dask array gives a lazy result, which cannot be written to out")
    require_known_shape(x)


def transform_lazily(
    x: Any, inverse: bool, n: int | None, axis: int, out: Any, **options: Any
) -> Any:
    _check(x, out)
    axis, function = _position(axis, x.ndim), _function(inverse)
    # An empty batch has every argument checked, and tells the result's length and dtype.
    probe = function(np.empty((0, x.shape[axis]), x.dtype), n, **options)
    length, options = probe.shape[1], _frozen(function.__name__, options)
    if x.numblocks[axis] == 1:
        return x.map_blocks(
            partial(function, n=length, axis=axis, **options),
            chunks=with_chunks(x, axis, (length,)),
            meta=meta_for(x.ndim, probe.dtype),
        )

    def sum_in(y: Any, work: np.dtype[Any]) -> Any:
        layout = (options["order"], options["block"], options["matrix"])
        return _stages(y, axis, inverse, work, *layout, None if inverse else options["signs"])

    x = _plain_and_resized(x, function.__name__, {axis: length})
    return _scaled_sums(x, sum_in, axis, inverse, options["block"] or length, probe.dtype, options)


def _position(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return int(axis % ndim)


def transform_axes_lazily(
    x: Any, inverse: bool, s: Any, axes: Any, out: Any, **options: Any
) -> Any:
    _check(x, out)
    function = fk.ifwhtn if inverse else fk.fwhtn
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    axes = [_position(axis, x.ndim) for axis in axes]
    probe = function(np.empty((0, *x.shape), x.dtype), s, [axis + 1 for axis in axes], **options)
    shape, options = probe.shape[1:], _frozen(function.__name__, options)
    lengths = {axis: shape[axis] for axis in axes}
    if all(x.numblocks[axis] == 1 for axis in axes):
        chunks = [(shape[axis],) if axis in axes else x.chunks[axis] for axis in range(x.ndim)]
        return x.map_blocks(
            partial(function, s=list(lengths.values()), axes=axes, **options),
            chunks=chunks,
            meta=meta_for(x.ndim, probe.dtype),
        )

    def sum_in(y: Any, work: np.dtype[Any]) -> Any:
        for axis in sorted(axes, reverse=True):
            y = _stages(y, axis, inverse, work, options["order"])
        return y

    x = _plain_and_resized(x, function.__name__, lengths)
    return _scaled_sums(x, sum_in, 0, inverse, math.prod(lengths.values()), probe.dtype, options)
