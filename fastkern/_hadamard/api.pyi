from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Order: TypeAlias = Literal["natural", "hadamard", "sequency", "dyadic"]
_MatrixName: TypeAlias = Literal["quarot", "kronecker"] | None
_Matrix: TypeAlias = _MatrixName | ArrayLike

def fwht(
    x: Any,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: float | None = None,
    signs: Any = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any: ...
def ifwht(
    x: Any,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    scale: float | None = None,
    signs: Any = None,
    block: SupportsIndex | None = None,
    matrix: _Matrix = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any: ...
def fwhtn(
    x: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any: ...
def ifwhtn(
    x: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = None,
    *,
    order: _Order = "natural",
    matrix: _MatrixName = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any: ...
def hadamard(
    n: SupportsIndex, dtype: DTypeLike = ..., *, order: _Order = "natural", matrix: _Matrix = None
) -> Any: ...
