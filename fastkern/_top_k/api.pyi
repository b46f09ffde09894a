# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
from typing import Any, Literal, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastkern._interop.array_types import Item, Tensor
from fastkern._reduce import ValuesAndIndices

_Mode: TypeAlias = Literal["largest", "smallest"]

@overload
def top_k(
    a: Tensor,
    k: SupportsIndex,
    /,
    *,
    axis: SupportsIndex | None = -1,
    mode: _Mode = "largest",
    sorted: bool = True,
) -> ValuesAndIndices[Tensor, Tensor]: ...
@overload
def top_k(
    a: NDArray[Item],
    k: SupportsIndex,
    /,
    *,
    axis: SupportsIndex | None = -1,
    mode: _Mode = "largest",
    sorted: bool = True,
) -> ValuesAndIndices[NDArray[Item], NDArray[np.intp]]: ...
@overload
def top_k(
    a: ArrayLike,
    k: SupportsIndex,
    /,
    *,
    axis: SupportsIndex | None = -1,
    mode: _Mode = "largest",
    sorted: bool = True,
) -> ValuesAndIndices[NDArray[Any], NDArray[np.intp]]: ...
