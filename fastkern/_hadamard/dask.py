"""Hadamard transforms of Dask arrays.

An axis that spans chunks is split by H_(a*b) = kron(H_a, H_b). The first stages run inside each
chunk, and the later ones in rounds over a few chunks at a time. The stages keep their order, and
the values keep their working type, so for a power of two the result is bit-identical to that of a
single call.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkern._driver.chunks import (
    chunk_bytes,
    dask_array_module,
    meta_for,
    plain_chunk,
    rechunked,
    require_known_lengths,
    with_chunks,
)
from fastkern._hadamard import dask_integers as integers
from fastkern._hadamard import dask_rounds as rounds
from fastkern._hadamard import matrices, rules
from fastkern._interop.containers import to_plain
from fastkern._interop.context import tensor_as_array

if TYPE_CHECKING:
    from fastkern._hadamard.frame import Transform


# A task takes at most so many chunks at once, or as many bytes as twice that many input chunks
# have.
_MOST_RADIX = 4
# Zeros for padding come in chunks of at least this size, however small the user's are.
_LEAST_PADDING_BYTES = 1 << 20
# A base matrix that spans so many chunks or fewer is applied to one chunk's worth of items at a
# time.
_USUAL_PIECES = 32


def _unscaled(inverse: bool) -> str:
    """The norm under which a transform in this direction is not scaled."""
    return "forward" if inverse else "backward"


def _resized(x: Any, name: str, axis: int, length: int) -> Any:
    missing, longest = length - x.shape[axis], max(x.chunks[axis])
    if missing <= 0:
        return x[(slice(None),) * axis + (slice(length),)]
    require_known_lengths(x, f"to pad, {name}", range(x.ndim))
    shape = (*x.shape[:axis], missing, *x.shape[axis + 1 :])
    enough = longest * _LEAST_PADDING_BYTES // max(chunk_bytes(x), 1)
    chunks = with_chunks(x, axis, max(longest, enough) or "auto")
    da = dask_array_module()
    return da.concatenate([x, da.zeros(shape, dtype=x.dtype, chunks=chunks)], axis)


def _call_with_repeated_signs(chunk: Any, signs: Any, axis: int, function: Any) -> Any:
    return function(chunk, signs=np.resize(signs, chunk.shape[axis]))


def _call_with_signs(chunk: Any, signs: Any, function: Any) -> Any:
    return function(chunk, signs=signs.ravel())


def _in_each_chunk(x: Any, transform: Any, signs: Any, **options: Any) -> Any:
    """`signs` is None, or repeats along the axis. No task gets more of it than its share."""
    axis, function = options["axis"], partial(transform, **options)
    meta = meta_for(x.ndim, options["dtype"])
    if signs is None or len(signs) == options.get("block"):
        return x.map_blocks(partial(function, signs=signs), meta=meta)
    if not any(length % len(signs) for length in x.chunks[axis]):
        return x.map_blocks(
            partial(_call_with_repeated_signs, signs=signs, axis=axis, function=function), meta=meta
        )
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
    radix = _MOST_RADIX if work.itemsize <= 2 * x.itemsize else 2
    transform = partial(op.one_axis_function(op.inverse), axis=axis, norm=_unscaled(op.inverse))
    if length <= radix * longest:
        x = rechunked(x, {axis: max(1, longest // length) * length})
        return _in_each_chunk(
            x, transform, signs, axis=axis, dtype=work, order=order, block=length, matrix=matrix
        )

    # Each chunk gets `width` items of a power of two, or several whole ones.
    power = matrices.power_of_two_part(length, matrix)
    width = min(power, 1 << longest.bit_length() - 1)
    size = longest // width * width
    sizes = (size,) * (length // size) + (length % size,) * bool(length % size)
    x = rechunked(x, {axis: sizes * (x.shape[axis] // length)})
    if op.inverse:
        x = _reordered(x, axis, length, order, radix, is_inverse=True)
    x = _in_each_chunk(x, transform, signs, axis=axis, dtype=work, block=width)
    in_place = partial(_transform_in_place, partial(transform, dtype=work))
    distance = 1
    while distance < power // width:
        count = min(radix, power // width // distance)
        x = rounds.in_groups(x, axis, in_place, width, count, distance)
        distance *= count
    if length > power or not (matrix is None or isinstance(matrix, str)):
        count = len(sizes) // distance
        pieces = max(min(count, _USUAL_PIECES), count // _MOST_RADIX)
        x = rounds.in_groups(
            x, axis, partial(in_place, matrix=matrix), width, count, distance, pieces
        )
    return x if op.inverse else _reordered(x, axis, length, order, radix, is_inverse=False)


def _transform_in_place(transform: Callable[..., Any], group: Any, **options: Any) -> Any:
    return transform(group, out=group, **options)


def _reordered(x: Any, axis: int, length: int, order: str, radix: int, is_inverse: bool) -> Any:
    """From natural order to the given one, or back."""
    if order == "sequency" and is_inverse:
        x = rounds.in_gray_code_order(x, axis, length, is_inverse)
    if order in ("sequency", "dyadic"):
        x = rounds.in_bit_reversed_order(x, axis, length, radix)
    if order == "sequency" and not is_inverse:
        x = rounds.in_gray_code_order(x, axis, length, is_inverse)
    return x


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
        x = _resized(x, name, axis, length)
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


def _known_shape(x: Any) -> list[int]:
    return [1 if math.isnan(length) else length for length in x.shape]


def transform_lazily(
    op: Transform, x: Any, n: int | None, axis: int, options: dict[str, Any]
) -> Any:
    axis, function = rules.axis_position(axis, x.ndim), op.function
    if x.numblocks[axis] > 1 or n is None:
        require_known_lengths(x, op.name, [axis])
    # Transforming an empty array checks every argument, and gives the result's length and dtype.
    probe = function(np.empty((0, _known_shape(x)[axis]), x.dtype), n, **options)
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
    function = op.function
    axes = [
        rules.axis_position(axis, x.ndim) for axis, _ in rules.axes_and_lengths(s, axes, x.ndim)
    ]
    require_known_lengths(x, op.name, axes)
    probe = function(
        np.empty((0, *_known_shape(x)), x.dtype), s, [axis + 1 for axis in axes], **options
    )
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
    return _scaled_sums(op, x, sum_in, axes[0], math.prod(lengths.values()), probe.dtype, options)
