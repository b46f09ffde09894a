"""Hadamard transforms of Dask arrays.

An axis that spans chunks is split by H_(a*b) = kron(H_a, H_b). The first stages run inside each
chunk, and the later ones run after a rechunk. The stages keep their order, and the values keep
their working type, so for a power of two the result is bit-identical to that of a single call.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkern._driver.chunks import (
    dask_array_module,
    meta_for,
    plain_chunk,
    rechunked,
    require_known_shape,
    with_chunks,
)
from fastkern._hadamard import dask_integers as integers
from fastkern._hadamard import matrices, rules
from fastkern._interop.containers import to_plain
from fastkern._interop.context import tensor_as_array

if TYPE_CHECKING:
    from fastkern._hadamard.frame import Transform


def _unscaled(inverse: bool) -> str:
    """The norm under which a transform in this direction is not scaled."""
    return "forward" if inverse else "backward"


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


def _in_each_chunk(x: Any, transform: Any, signs: Any, **options: Any) -> Any:
    """`signs` is None, or repeats along the axis. No task gets more of it than its share."""
    axis, function = options["axis"], partial(transform, **options)
    meta = meta_for(x.ndim, options["dtype"])
    if signs is None or len(signs) == options.get("block"):
        return x.map_blocks(partial(function, signs=signs), meta=meta)
    da = dask_array_module()
    repeated = da.tile(da.from_array(signs, max(x.chunks[axis])), x.shape[axis] // len(signs))
    aligned = repeated.rechunk((x.chunks[axis],))[(slice(None),) + (None,) * (x.ndim - 1 - axis)]
    return da.map_blocks(_call_with_signs, x, aligned, function, chunks=x.chunks, meta=meta)


def _stages(
    op: Transform,
    x: Any,
    axis: int,
    work: np.dtype[Any],
    order: str = "natural",
    block: int | None = None,
    matrix: Any = None,
    signs: Any = None,
) -> Any:
    """The unscaled transform in the working type."""
    length, longest = block or x.shape[axis], max(x.chunks[axis])
    common = {"axis": axis, "norm": _unscaled(op.inverse), "dtype": work}
    transform = op.one_axis_function(op.inverse)
    low = min(matrices.power_of_two_part(length, matrix), 1 << longest.bit_length() - 1)
    if length <= longest or low == 1 or order not in ("natural", "hadamard"):
        whole_transforms = rechunked(x, {axis: max(1, longest // length) * length})
        return _in_each_chunk(
            whole_transforms, transform, signs, order=order, block=length, matrix=matrix, **common
        )
    x = _in_each_chunk(rechunked(x, {axis: low}), transform, signs, **common)
    before, rows, after = x.chunks[:axis], x.numblocks[axis], x.chunks[axis + 1 :]
    by_rows = x.map_blocks(
        np.expand_dims,
        axis,
        new_axis=axis + 1,
        chunks=(*before, (1,) * rows, (low,), *after),
        meta=meta_for(x.ndim + 1, work),
    )
    high = length // low
    by_columns = rechunked(by_rows, {axis: high, axis + 1: max(1, low // high)})
    transformed = _in_each_chunk(by_columns, transform, None, matrix=matrix, **common)
    return rechunked(transformed, by_rows.chunks).map_blocks(
        np.squeeze, axis, drop_axis=axis + 1, chunks=x.chunks, meta=meta_for(x.ndim, work)
    )


def _scaled_sums(
    op: Transform,
    x: Any,
    sum_in: Callable[[Any, np.dtype[Any]], Any],
    axis: int,
    length: int,
    dtype: np.dtype[Any],
    options: dict[str, Any],
) -> Any:
    """`sum_in(x, work)` is the unscaled transform, whose sums have `length` terms. They are scaled
    once, get the inverse's signs and are narrowed, all by a transform of length 1."""
    exponent_x2, signs = rules.norm_exponent_x2(options["norm"], op.inverse), options.get("signs")
    finish = partial(
        _in_each_chunk,
        transform=op.one_axis_function(inverse=True),
        signs=signs if op.inverse else None,
        axis=axis,
        block=1,
        dtype=dtype,
    )
    if dtype.kind != "i":
        scale = 1 if options.get("scale") is None else options["scale"]
        sums = sum_in(x, rules.working_dtype(x.dtype, dtype))
        return finish(sums, norm="forward", scale=rules.norm_factor(exponent_x2, length) * scale)
    if exponent_x2 == 0:
        if options["dtype"] is None and x.dtype.kind == "u":
            # A transform of length 1 refuses a value that int64 cannot hold.
            check = partial(op.one_axis_function(inverse=False), block=1)
            x = x.map_blocks(check, meta=meta_for(x.ndim, dtype))
        return finish(sum_in(x, dtype), norm="forward")
    largest_sign = 1 if signs is None else max(1, int(signs.max()), -int(signs.min()))
    bits = integers.limb_bits(length * largest_sign)
    quotients = dask_array_module().map_blocks(
        partial(integers.floor_quotient, bits=bits, divisor=length),
        *(sum_in(limb, np.dtype(np.int64)) for limb in integers.limbs_of(x, bits)),
        meta=meta_for(x.ndim, np.int64),
    )
    return finish(quotients, norm="backward")  # This divides by 1, and so checks the range.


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


def transform_lazily(
    op: Transform, x: Any, n: int | None, axis: int, options: dict[str, Any]
) -> Any:
    require_known_shape(x)
    axis, function = rules.axis_position(axis, x.ndim), op.function
    # Transforming an empty array checks every argument, and gives the result's length and dtype.
    probe = function(np.empty((0, x.shape[axis]), x.dtype), n, **options)
    length, options = probe.shape[1], _frozen(op.name, options)
    if x.numblocks[axis] == 1:
        return x.map_blocks(
            partial(function, n=length, axis=axis, **options),
            chunks=with_chunks(x, axis, (length,)),
            meta=meta_for(x.ndim, probe.dtype),
        )

    def sum_in(y: Any, work: np.dtype[Any]) -> Any:
        layout = (options["order"], options["block"], options["matrix"])
        return _stages(op, y, axis, work, *layout, None if op.inverse else options["signs"])

    x = _plain_and_resized(x, op.name, {axis: length})
    return _scaled_sums(op, x, sum_in, axis, options["block"] or length, probe.dtype, options)


def transform_axes_lazily(op: Transform, x: Any, s: Any, axes: Any, options: dict[str, Any]) -> Any:
    require_known_shape(x)
    function = op.function
    axes = [
        rules.axis_position(axis, x.ndim) for axis, _ in rules.axes_and_lengths(s, axes, x.ndim)
    ]
    probe = function(np.empty((0, *x.shape), x.dtype), s, [axis + 1 for axis in axes], **options)
    shape, options = probe.shape[1:], _frozen(op.name, options)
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
            y = _stages(op, y, axis, work, options["order"], matrix=options["matrix"])
        return y

    x = _plain_and_resized(x, op.name, lengths)
    return _scaled_sums(op, x, sum_in, 0, math.prod(lengths.values()), probe.dtype, options)
