# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
from collections.abc import Sequence
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastkern._interop.array_types import AnyTensor, Inexact, Item, Out, Tensor

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Order: TypeAlias = Literal["natural", "hadamard", "sequency", "dyadic"]
_MatrixName: TypeAlias = Literal["quarot", "kronecker"] | None
_Matrix: TypeAlias = _MatrixName | ArrayLike
_Operand: TypeAlias = ArrayLike | AnyTensor
_Integers: TypeAlias = NDArray[np.integer[Any] | np.bool_] | Sequence[int]

@overload
def fwht(
    x: Tensor,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor: ...
@overload
def fwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: Out,
) -> Out: ...
@overload
def fwht(
    x: NDArray[Inexact],
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[Inexact]: ...
@overload
def fwht(
    x: _Integers,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Literal["backward"] | None = None,
    *,
    order: _Order = "natural",
    scale: None = None,
    signs: _Integers | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[np.int64]: ...
@overload
def fwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: type[Item] | np.dtype[Item],
    out: None = None,
) -> NDArray[Item]: ...
@overload
def fwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> NDArray[Any]: ...
@overload
def fwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: Tensor,
) -> Tensor: ...
@overload
def ifwht(
    x: Tensor,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor: ...
@overload
def ifwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: Out,
) -> Out: ...
@overload
def ifwht(
    x: NDArray[Inexact],
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[Inexact]: ...
@overload
def ifwht(
    x: _Integers,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Literal["backward", "ortho"] | None = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[np.float64]: ...
@overload
def ifwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: type[Item] | np.dtype[Item],
    out: None = None,
) -> NDArray[Item]: ...
@overload
def ifwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> NDArray[Any]: ...
@overload
def ifwht(
    x: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: SupportsFloat | None = None,
    signs: _Operand | None = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: Tensor,
) -> Tensor: ...
@overload
def fwhtn(
    x: Tensor,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor: ...
@overload
def fwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: Out,
) -> Out: ...
@overload
def fwhtn(
    x: NDArray[Inexact],
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[Inexact]: ...
@overload
def fwhtn(
    x: _Integers,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Literal["backward"] | None = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[np.int64]: ...
@overload
def fwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: type[Item] | np.dtype[Item],
    out: None = None,
) -> NDArray[Item]: ...
@overload
def fwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> NDArray[Any]: ...
@overload
def fwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: Tensor,
) -> Tensor: ...
@overload
def ifwhtn(
    x: Tensor,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor: ...
@overload
def ifwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: Out,
) -> Out: ...
@overload
def ifwhtn(
    x: NDArray[Inexact],
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[Inexact]: ...
@overload
def ifwhtn(
    x: _Integers,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Literal["backward", "ortho"] | None = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: None = None,
    out: None = None,
) -> NDArray[np.float64]: ...
@overload
def ifwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: type[Item] | np.dtype[Item],
    out: None = None,
) -> NDArray[Item]: ...
@overload
def ifwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> NDArray[Any]: ...
@overload
def ifwhtn(
    x: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: Tensor,
) -> Tensor: ...
@overload
def hadamard(
    n: SupportsIndex, *, order: _Order = "natural", matrix: _Matrix = None
) -> NDArray[np.int_]: ...
@overload
def hadamard(
    n: SupportsIndex,
    dtype: type[Item] | np.dtype[Item],
    *,
    order: _Order = "natural",
    matrix: _Matrix = None,
) -> NDArray[Item]: ...
@overload
def hadamard(
    n: SupportsIndex, dtype: DTypeLike = ..., *, order: _Order = "natural", matrix: _Matrix = None
) -> NDArray[Any]: ...
