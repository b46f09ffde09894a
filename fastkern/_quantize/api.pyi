# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
from typing import Any, Literal, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastkern._interop.array_types import AnyTensor, Item, Out, Tensor
from fastkern._quantize.quantized import Quantized

_Format: TypeAlias = Literal["int8", "int4", "fp8", "mxfp8", "mxfp4", "nvfp4", "sign"]
_OnHost: TypeAlias = Quantized[NDArray[Any]]

@overload
def quantize(
    x: Tensor,
    format: _Format,
    *,
    block: SupportsIndex | None = None,
    rotate: SupportsIndex | None = None,
    signs: ArrayLike | AnyTensor | None = None,
    matrix: Literal["quarot", "kronecker"] | ArrayLike | None = None,
    scale_rule: Literal["rceil", "floor", "even"] = "rceil",
    global_scale: ArrayLike | AnyTensor | None = None,
    swizzle: bool = False,
) -> Quantized[Tensor]: ...
@overload
def quantize(
    x: ArrayLike,
    format: _Format,
    *,
    block: SupportsIndex | None = None,
    rotate: SupportsIndex | None = None,
    signs: ArrayLike | AnyTensor | None = None,
    matrix: Literal["quarot", "kronecker"] | ArrayLike | None = None,
    scale_rule: Literal["rceil", "floor", "even"] = "rceil",
    global_scale: ArrayLike | AnyTensor | None = None,
    swizzle: bool = False,
) -> _OnHost: ...
@overload
def dequantize(q: _OnHost, *, out: None = None) -> NDArray[np.float32]: ...
@overload
def dequantize(
    q: _OnHost, dtype: type[Item] | np.dtype[Item], *, out: None = None
) -> NDArray[Item]: ...
@overload
def dequantize(q: _OnHost, dtype: DTypeLike, *, out: None = None) -> NDArray[Any]: ...
@overload
def dequantize(q: Quantized[Any], dtype: DTypeLike = ..., *, out: Out) -> Out: ...
@overload
def dequantize(q: Quantized[Tensor], dtype: Any = ..., *, out: Tensor | None = None) -> Tensor: ...
