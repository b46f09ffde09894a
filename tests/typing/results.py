"""The types of results. `.ci/lint` checks this file with mypy and pyright, and it never runs.

Each `ignore` marks a call that has to be refused. Both checkers fail if it is not needed.
"""

# pyright: reportUnnecessaryTypeIgnoreComment=true
from typing import Any

import jax
import numpy as np
import torch
import xarray
from dask.array.core import Array as DaskArray
from numpy.typing import NDArray
from typing_extensions import assert_type

import fastkern as fk
import fastkern.jax as fkj
import fastkern.torch as fkt

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]


def reductions(a: Floats, small: NDArray[np.int8], labels: NDArray[np.uint8], flag: bool) -> None:
    assert_type(fk.argmax(a), np.intp)
    assert_type(fk.nanargmin([1.0, 2.0]), np.intp)
    assert_type(fk.argmin(a, 0), Indices)
    assert_type(fk.argabsmax(a, axis=(0, 1)), Indices)
    assert_type(fk.argmax(a, keepdims=True), Indices)
    assert_type(fk.argmax(a, 0, labels), NDArray[np.uint8])
    assert_type(fk.argmax(a, axis=0, out=labels), NDArray[np.uint8])
    assert_type(fk.max(a), np.float32)
    assert_type(fk.amin(a, initial=0), np.float32)
    assert_type(fk.nanmax(a, 0, None, flag), Floats)
    assert_type(fk.min(small, out=labels), NDArray[np.uint8])
    assert_type(fk.max([1, 2]), Any)
    assert_type(fk.absmax(a), np.float32)
    assert_type(fk.absmax(small), np.uint8)
    assert_type(fk.absmax(small, 1), NDArray[np.uint8])


def pairs(a: Floats, labels: NDArray[np.uint8]) -> None:
    value, index = fk.max_with_index(a, skipna=True)
    assert_type((value, index), tuple[np.float32, np.intp])
    assert_type(fk.min_with_index(a, 0).values, Floats)
    assert_type(fk.min_with_index(a, 0).indices, Indices)
    assert_type(fk.max_with_index(a, 0, out=(a, labels)).indices, NDArray[np.uint8])
    assert_type(fk.minmax(a).min, np.float32)
    assert_type(fk.minmax(a, axis=1).max, Floats)
    assert_type(fk.argminmax(a).argmax, np.intp)
    assert_type(fk.top_k(a, 3).values, Floats)
    assert_type(fk.top_k([1, 2], 1, axis=None).indices, Indices)


def transforms(a: Floats, waves: NDArray[np.complex64], counts: NDArray[np.int16]) -> None:
    assert_type(fk.fwht(a, norm="ortho", signs=counts), Floats)
    assert_type(fk.ifwhtn(waves), NDArray[np.complex64])
    assert_type(fk.fwht(counts), NDArray[np.int64])
    assert_type(fk.ifwht(counts), NDArray[np.float64])
    assert_type(fk.fwht(counts, norm="ortho"), NDArray[Any])
    assert_type(fk.fwhtn(counts, dtype=np.float32), Floats)
    assert_type(fk.fwht(counts, dtype="f4", out=a), Floats)
    assert_type(fk.hadamard(4, np.int8), NDArray[np.int8])


def copies(a: Floats, masked: np.ma.MaskedArray[tuple[int], np.dtype[np.int8]]) -> None:
    assert_type(fk.copy(a), Floats)
    assert_type(fk.copy(masked, subok=True), np.ma.MaskedArray[tuple[int], np.dtype[np.int8]])
    assert_type(fk.ascontiguousarray(a), Floats)
    assert_type(fk.asfortranarray([1], np.float32), Floats)
    assert_type(fk.astype(a, np.float16), NDArray[np.float16])
    assert_type(fk.astype(masked, np.float32), np.ndarray[tuple[int], np.dtype[np.float32]])
    assert_type(fk.tobytes(a), bytes)
    assert_type(fk.pinned_empty(3, np.float32), Floats)
    q = fk.quantize(a, "int8")
    assert_type(q, fk.Quantized[NDArray[Any]])
    assert_type(fk.dequantize(q), Floats)
    assert_type(fk.dequantize(q, np.float16), NDArray[np.float16])


def tensors(t: torch.Tensor, j: jax.Array, lazy: DaskArray, own: fk.DeviceArray) -> None:
    assert_type(fk.fwht(t, dtype=torch.float32), torch.Tensor)
    assert_type(fk.argmax(t), torch.Tensor)
    assert_type(fk.max_with_index(t, 0).indices, torch.Tensor)
    assert_type(fk.astype(t, torch.float16), torch.Tensor)
    assert_type(fk.dequantize(fk.quantize(t, "int8")), torch.Tensor)
    assert_type(fkt.minmax(t, dim=0).max, torch.Tensor)
    assert_type(fk.max(j, 0), jax.Array)
    assert_type(fkj.top_k(j, 2).values, jax.Array)
    assert_type(fk.copy(lazy), DaskArray)
    assert_type(fk.ifwht(own), fk.DeviceArray)


def containers(labelled: xarray.DataArray) -> None:
    assert_type(fk.fwht(labelled), NDArray[Any])


def misspelt_options(a: Floats) -> None:
    fk.fwht(a, norm="orthogonal")  # type: ignore[call-overload]
    fk.top_k(a, 3, mode="biggest")  # type: ignore[call-overload]
    fk.quantize(a, "int3")  # type: ignore[call-overload]
    fk.copy(a, "X")  # type: ignore[call-overload]
    fk.set_config(device="gpu")  # type: ignore[arg-type]
