"""Hadamard transforms. An axis that spans chunks is split as H_(a*b) = kron(H_a, H_b): the low
strides lie inside each chunk, and a rechunk brings the high ones together. The stages keep their
order, and the values their working type, so powers of two give the bits of a single call."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import fastkern as fk
from fastkern import _matrices
from fastkern._dask.chunks import meta_for, require_known_shape, with_chunks


def _function(inverse: bool) -> Any:
    return fk.ifwht if inverse else fk.fwht


def _unscaled(inverse: bool) -> str:
    return "forward" if inverse else "backward"


def _working_type(source: np.dtype[Any], result: np.dtype[Any]) -> np.dtype[Any]:
    if result.kind == "i":
        return result
    is_double = any(dtype.name in ("float64", "complex128") for dtype in (source, result))
    return np.dtype((("f4", "f8"), ("c8", "c16"))[result.kind == "c"][is_double])


def _resized(x: Any, axis: int, length: int) -> Any:
    missing = length - x.shape[axis]
    if missing <= 0:
        return x[(slice(None),) * axis + (slice(length),)]
    shape = (*x.shape[:axis], missing, *x.shape[axis + 1 :])
    chunks = with_chunks(x, axis, max(x.chunks[axis]) or "auto")
    return da.concatenate([x, da.zeros(shape, dtype=x.dtype, chunks=chunks)], axis)


def _call_with_signs(chunk: Any, signs: Any, function: Any) -> Any:
    return function(chunk, signs=signs.ravel())


def _in_each_chunk(x: Any, inverse: bool, signs: Any, **options: Any) -> Any:
    """`signs` is None, or repeats along the axis. No task gets more of it than its share."""
    axis, function = options["axis"], partial(_function(inverse), **options)
    meta = meta_for(x.ndim, options["dtype"])
    if signs is None or len(signs) == options.get("block"):
        return x.map_blocks(partial(function, signs=signs), meta=meta)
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
    base = _matrices.dense_base(length, matrix)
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


def _finished(
    x: Any,
    axis: int,
    inverse: bool,
    length: int,
    norm: str | None,
    dtype: np.dtype[Any],
    scale: float | None = None,
    signs: Any = None,
) -> Any:
    """Scales once, applies the inverse's signs and narrows, all as a transform of length 1."""
    divides = (norm or "backward") != _unscaled(inverse)
    if dtype.kind == "i":
        x = x // length if divides else x
    else:
        divisor = math.sqrt(length) if norm == "ortho" else length if divides else 1
        scale = 1 / divisor * (1 if scale is None else scale)
    return _in_each_chunk(
        x, True, signs, axis=axis, norm="forward", block=1, scale=scale, dtype=dtype
    )


def _check(x: Any, out: Any) -> None:
    if out is not None:
        raise TypeError("a Dask array gives a lazy result, which cannot be written to out")
    require_known_shape(x)


def transform_lazily(
    x: Any, inverse: bool, n: int | None, axis: int, out: Any, **options: Any
) -> Any:
    _check(x, out)
    axis = _position(axis, x.ndim)
    # An empty batch has every argument checked, and tells the result's length and dtype.
    probe = _function(inverse)(np.empty((0, x.shape[axis]), x.dtype), n, **options)
    length = probe.shape[1]
    signs = None if options["signs"] is None else np.asarray(options["signs"])
    if x.numblocks[axis] == 1:
        direct = partial(_function(inverse), n=n, axis=axis, **options)
        return x.map_blocks(
            direct,
            chunks=with_chunks(x, axis, (length,)),
            meta=meta_for(x.ndim, probe.dtype),
        )
    block, work = options["block"], _working_type(x.dtype, probe.dtype)
    y = _stages(
        _resized(x, axis, length),
        axis,
        inverse,
        work,
        options["order"],
        block,
        options["matrix"],
        None if inverse else signs,
    )
    return _finished(
        y,
        axis,
        inverse,
        block or length,
        options["norm"],
        probe.dtype,
        options["scale"],
        signs if inverse else None,
    )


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
    shape = probe.shape[1:]
    if all(x.numblocks[axis] == 1 for axis in axes):
        chunks = [(shape[axis],) if axis in axes else x.chunks[axis] for axis in range(x.ndim)]
        return x.map_blocks(
            partial(function, s=s, axes=axes, **options),
            chunks=chunks,
            meta=meta_for(x.ndim, probe.dtype),
        )
    work = _working_type(x.dtype, probe.dtype)
    for axis in sorted(axes, reverse=True):
        x = _stages(_resized(x, axis, shape[axis]), axis, inverse, work, options["order"])
    return _finished(
        x, 0, inverse, math.prod(shape[axis] for axis in axes), options["norm"], probe.dtype
    )
