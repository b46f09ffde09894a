"""quantize and dequantize of Dask arrays. The last axis is rechunked to whole blocks and rotations,
and each chunk is then a call of its own."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

from fastkern._core.fork_lock import fork_lock
from fastkern._driver.chunks import (
    dask_array_module,
    meta_for,
    plain_chunk,
    rechunked,
    require_known_lengths,
    with_chunks,
    without_empty_chunks,
)
from fastkern._driver.primitives import ArraySpec
from fastkern._interop.containers import to_plain
from fastkern._interop.context import tensor_as_array
from fastkern._quantize.encoding import SWIZZLE_COLUMNS, SWIZZLE_ROWS, Encoding, encoding_of
from fastkern._quantize.quantized import Quantized

# The rows of a swizzled tile are interleaved from groups of this many.
_GROUP_ROWS = 32
_TILE_BYTES = SWIZZLE_ROWS * SWIZZLE_COLUMNS

# ---- Chunks ----


def _is_lazy(value: Any) -> bool:
    return isinstance(value, dask_array_module().Array)


def _in_whole_units(x: Any, unit: int) -> Any:
    """Chunks that have to grow along the last axis shrink along the others."""
    x = without_empty_chunks(x)
    if not any(length % unit for length in x.chunks[-1]):
        return x
    longest = max(x.chunks[-1])
    others = dict.fromkeys(range(x.ndim - 1), "auto") if longest < unit and x.size > 0 else {}
    return rechunked(x, others | {x.ndim - 1: max(1, longest // unit) * unit})


def _chunks_of_scales(encoding: Encoding, block: int, widths: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(0 if encoding.format.name == "sign" else width // block for width in widths)


def _signs_by_chunk(signs: Any, rotate: int | None, widths: tuple[int, ...]) -> Any:
    """No task gets more than its share of the signs of a whole row."""
    if signs is None or len(signs) == rotate:
        return signs
    return dask_array_module().from_array(signs, (widths,))


# ---- Swizzled scales ----


def _swizzle_rows(scales: Any) -> Any:
    rows, columns = scales.shape
    padded = np.pad(scales, ((0, -rows % SWIZZLE_ROWS), (0, -columns % SWIZZLE_COLUMNS)))
    across = padded.shape[1] // SWIZZLE_COLUMNS
    tiles = padded.reshape(-1, SWIZZLE_ROWS // _GROUP_ROWS, _GROUP_ROWS, across, SWIZZLE_COLUMNS)
    return tiles.transpose(0, 3, 2, 1, 4).ravel()


def _unswizzle_rows(scales: Any, across: int) -> Any:
    tiles = scales.reshape(-1, across, _GROUP_ROWS, SWIZZLE_ROWS // _GROUP_ROWS, SWIZZLE_COLUMNS)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(-1, across * SWIZZLE_COLUMNS)


def _swizzled(scales: Any) -> Any:
    if scales.size == 0:
        return scales.ravel()
    rows = scales.reshape(-1, scales.shape[-1])
    rows = rechunked(rows, (max(1, max(rows.chunks[0]) // SWIZZLE_ROWS) * SWIZZLE_ROWS, -1))
    row_of_tiles = math.ceil(rows.shape[1] / SWIZZLE_COLUMNS) * _TILE_BYTES
    sizes = tuple(math.ceil(count / SWIZZLE_ROWS) * row_of_tiles for count in rows.chunks[0])
    return rows.map_blocks(_swizzle_rows, drop_axis=1, chunks=(sizes,), meta=meta_for(1, np.uint8))


def _unswizzled(scales: Any, shape: tuple[int, ...]) -> Any:
    if scales.size == 0:
        return dask_array_module().zeros(shape, dtype=np.uint8)
    across = math.ceil(shape[-1] / SWIZZLE_COLUMNS)
    scales = _in_whole_units(scales, across * _TILE_BYTES)
    columns = across * SWIZZLE_COLUMNS
    rows = scales.map_blocks(
        partial(_unswizzle_rows, across=across),
        new_axis=1,
        chunks=(tuple(size // columns for size in scales.chunks[0]), (columns,)),
        meta=meta_for(2, np.uint8),
    )
    return rows[: math.prod(shape[:-1]), : shape[-1]].reshape(shape)


# ---- Quantising ----


def _quantize_chunk(encode: Callable[..., Quantized], chunk: Any, signs: Any, scale: Any) -> Any:
    return encode(plain_chunk(chunk, "quantize"), signs=signs, global_scale=scale)


def _global_scale_of_chunk(encode: Callable[..., Quantized], chunk: Any, signs: Any) -> Any:
    return _quantize_chunk(encode, chunk, signs, None).global_scale.reshape((1,) * chunk.ndim)


def quantize_lazily(
    function: Callable[..., Quantized],
    x: Any,
    encoding: Encoding,
    scale_rule: str,
    signs: Any,
    matrix: Any,
    global_scale: Any,
) -> Quantized:
    require_known_lengths(x, "quantize", range(x.ndim) if encoding.swizzle else [-1])
    da, name, rotate = dask_array_module(), encoding.format.name, encoding.rotate
    block = encoding.block_for(x.shape[-1])
    encode = partial(function, format=name, block=block, rotate=rotate, scale_rule=scale_rule)
    # Quantising an empty array checks every argument, and copies those that are arrays.
    probe = encode(
        np.empty((0, x.shape[-1]), x.dtype),
        signs=signs,
        matrix=matrix,
        global_scale=None if _is_lazy(global_scale) else global_scale,
    )
    encode = partial(encode, matrix=probe.matrix)
    x = _in_whole_units(x, math.lcm(block, rotate or 1))
    widths = x.chunks[-1]
    signs = _signs_by_chunk(probe.signs, rotate, widths)

    if global_scale is not None:
        global_scale = global_scale if _is_lazy(global_scale) else da.asarray(probe.global_scale)
        global_scale = global_scale.reshape(()).astype(np.float32)
    elif probe.global_scale is not None:
        # A global scale never falls as the peak rises, so the array's is the largest chunk's.
        global_scale = da.map_blocks(
            partial(_global_scale_of_chunk, encode),
            x,
            signs,
            chunks=(1,) * x.ndim,
            meta=meta_for(x.ndim, np.float32),
        ).max()
        # Each chunk is made again once the scale is known, so that none has to be kept until then.
        with fork_lock:
            x = import_module("dask.graph_manipulation").bind(x, global_scale)

    records = da.map_blocks(
        partial(_quantize_chunk, encode), x, signs, global_scale, meta=meta_for(x.ndim, object)
    )
    codes, scales = (
        records.map_blocks(
            attrgetter(part),
            chunks=with_chunks(x, x.ndim - 1, lengths),
            meta=meta_for(x.ndim, getattr(probe, part).dtype),
        )
        for part, lengths in (
            ("codes", tuple(width // encoding.format.items_per_byte for width in widths)),
            ("scales", _chunks_of_scales(encoding, block, widths)),
        )
    )
    return replace(
        probe,
        codes=codes,
        scales=_swizzled(scales) if encoding.swizzle else scales,
        global_scale=global_scale,
        swizzle=encoding.swizzle,
    )


# ---- Dequantising ----


def _dequantize_chunk(
    decode: Callable[..., Any], model: Quantized, codes: Any, scales: Any, signs: Any, scale: Any
) -> Any:
    codes = plain_chunk(codes, "dequantize")
    return decode(replace(model, codes=codes, scales=scales, signs=signs, global_scale=scale))


def _copy_of(value: Any, what: str) -> Any:
    """Later changes to an argument must not reach the tasks."""
    if value is None or isinstance(value, str):
        return value
    return to_plain(tensor_as_array(value), "dequantize", what).copy()


def _no_scales(dtype: Any, block_bytes: int, codes: Any) -> Any:
    """For empty codes, or for a format without scales, whose `block_bytes` is 0."""
    return np.empty((*codes.shape[:-1], block_bytes and codes.shape[-1] // block_bytes), dtype)


def _described(part: Any) -> ArraySpec | None:
    """An unknown length stands as minus its number of chunks, in which the parts have to agree."""
    if not _is_lazy(part):
        return None if part is None else ArraySpec(part.shape, part.dtype)
    lengths = zip(part.shape, part.numblocks, strict=True)
    return ArraySpec(
        tuple(-count if math.isnan(length) else length for length, count in lengths), part.dtype
    )


def dequantize_lazily(function: Callable[..., Any], q: Quantized, dtype: np.dtype[Any]) -> Any:
    da, encoding = dask_array_module(), encoding_of(q)
    scales = q.scales if q.scales is None or _is_lazy(q.scales) else _copy_of(q.scales, "scales")
    for part in filter(_is_lazy, (q.codes, scales)):
        require_known_lengths(
            part, "dequantize", range(part.ndim) if encoding.swizzle else range(part.ndim)[-1:]
        )
    shape = encoding.check_parts(_described(q.codes), _described(scales))
    block, per_byte = encoding.block_for(shape[-1]), encoding.format.items_per_byte
    (columns,) = _chunks_of_scales(encoding, block, shape[-1:])
    is_scale_lazy = _is_lazy(q.global_scale)
    model = replace(
        q,
        codes=np.empty((0, q.codes.shape[-1]), q.codes.dtype),
        scales=np.empty((0, columns), encoding.format.scales_dtype),
        global_scale=1.0 if is_scale_lazy else _copy_of(q.global_scale, "global_scale"),
        block=block,
        signs=_copy_of(q.signs, "signs"),
        matrix=_copy_of(q.matrix, "matrix"),
        swizzle=False,
    )
    function(model)  # Decoding an empty array checks the other parts.

    codes = _in_whole_units(q.codes, math.lcm(block, encoding.rotate or 1) // per_byte)
    widths = tuple(length * per_byte for length in codes.chunks[-1])
    if encoding.swizzle:
        scales = _unswizzled(da.asarray(scales), (*shape[:-1], columns))
    chunks = with_chunks(codes, codes.ndim - 1, _chunks_of_scales(encoding, block, widths))
    if math.prod(shape) * columns:
        scales = rechunked(
            da.asarray(scales),
            {axis: sizes for axis, sizes in enumerate(chunks) if shape[axis] > 0},
        )
    else:
        scales = codes.map_blocks(
            partial(_no_scales, model.scales.dtype, columns and block // per_byte),
            chunks=chunks,
            meta=meta_for(codes.ndim, model.scales.dtype),
        )
    return da.map_blocks(
        partial(_dequantize_chunk, partial(function, dtype=dtype), replace(model, signs=None)),
        codes,
        scales,
        _signs_by_chunk(model.signs, encoding.rotate, widths),
        q.global_scale.reshape(()) if is_scale_lazy else model.global_scale,
        chunks=with_chunks(codes, codes.ndim - 1, widths),
        meta=meta_for(codes.ndim, dtype),
    )
