# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
# A result is typed as an array if an axis is given, even if that is the only one.
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy._globals import _NoValueType
from numpy.typing import ArrayLike, NDArray

from fastkern._interop.array_types import AnyTensor, Axes, Item, OtherOut, Out, Tensor
from fastkern._reduce import ArgMinMax, MinMax, ValuesAndIndices

_Magnitude = TypeVar("_Magnitude", bound=np.floating[Any] | np.unsignedinteger[Any] | np.bool_)

@overload
def argmax(
    a: Tensor,
    axis: Axes | None = None,
    out: Tensor | None = None,
    *,
    keepdims: bool | _NoValueType = ...,
) -> Tensor: ...
@overload
def argmax(
    a: ArrayLike,
    axis: None = None,
    out: None = None,
    *,
    keepdims: Literal[False] | _NoValueType = ...,
) -> np.intp: ...
@overload
def argmax(
    a: ArrayLike, axis: Axes, out: None = None, *, keepdims: bool | _NoValueType = ...
) -> NDArray[np.intp]: ...
@overload
def argmax(
    a: ArrayLike, axis: Axes | None = None, out: None = None, *, keepdims: Literal[True]
) -> NDArray[np.intp]: ...
@overload
def argmax(
    a: ArrayLike, axis: Axes | None, out: Out, *, keepdims: bool | _NoValueType = ...
) -> Out: ...
@overload
def argmax(
    a: ArrayLike, axis: Axes | None = None, *, out: Out, keepdims: bool | _NoValueType = ...
) -> Out: ...
@overload
def argmax(
    a: ArrayLike,
    axis: Axes | None = None,
    out: AnyTensor | None = None,
    *,
    keepdims: bool | _NoValueType = ...,
) -> Any: ...

argmin = argmax
nanargmax = argmax
nanargmin = argmax

@overload
def max(
    a: Tensor,
    axis: Axes | None = None,
    out: Tensor | None = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Tensor: ...
@overload
def max(
    a: NDArray[Item],
    axis: None = None,
    out: None = None,
    keepdims: Literal[False] | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Item: ...
@overload
def max(
    a: NDArray[Item],
    axis: Axes,
    out: None = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> NDArray[Item]: ...
@overload
def max(
    a: NDArray[Item],
    axis: Axes | None = None,
    out: None = None,
    *,
    keepdims: Literal[True],
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> NDArray[Item]: ...
@overload
def max(
    a: ArrayLike,
    axis: Axes | None,
    out: Out,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Out: ...
@overload
def max(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: Out,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Out: ...
@overload
def max(
    a: ArrayLike,
    axis: Axes | None = None,
    out: AnyTensor | None = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Any: ...

min = max
nanmax = max
nanmin = max

@overload
def max_with_index(
    a: Tensor,
    axis: Axes | None = None,
    *,
    out: tuple[Tensor | None, Tensor | None] | None = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ValuesAndIndices[Tensor, Tensor]: ...
@overload
def max_with_index(
    a: NDArray[Item],
    axis: None = None,
    *,
    out: None = None,
    keepdims: Literal[False] = False,
    skipna: bool = False,
) -> ValuesAndIndices[Item, np.intp]: ...
@overload
def max_with_index(
    a: NDArray[Item], axis: Axes, *, out: None = None, keepdims: bool = False, skipna: bool = False
) -> ValuesAndIndices[NDArray[Item], NDArray[np.intp]]: ...
@overload
def max_with_index(
    a: NDArray[Item],
    axis: Axes | None = None,
    *,
    out: None = None,
    keepdims: Literal[True],
    skipna: bool = False,
) -> ValuesAndIndices[NDArray[Item], NDArray[np.intp]]: ...
@overload
def max_with_index(
    a: ArrayLike,
    axis: None = None,
    *,
    out: None = None,
    keepdims: Literal[False] = False,
    skipna: bool = False,
) -> ValuesAndIndices[Any, np.intp]: ...
@overload
def max_with_index(
    a: ArrayLike, axis: Axes, *, out: None = None, keepdims: bool = False, skipna: bool = False
) -> ValuesAndIndices[NDArray[Any], NDArray[np.intp]]: ...
@overload
def max_with_index(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: None = None,
    keepdims: Literal[True],
    skipna: bool = False,
) -> ValuesAndIndices[NDArray[Any], NDArray[np.intp]]: ...
@overload
def max_with_index(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: tuple[Out, OtherOut],
    keepdims: bool = False,
    skipna: bool = False,
) -> ValuesAndIndices[Out, OtherOut]: ...
@overload
def max_with_index(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: tuple[Any, Any] | None = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ValuesAndIndices[Any, Any]: ...

min_with_index = max_with_index

@overload
def argminmax(
    a: Tensor,
    axis: Axes | None = None,
    *,
    out: tuple[Tensor | None, Tensor | None] | None = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ArgMinMax[Tensor]: ...
@overload
def argminmax(
    a: ArrayLike,
    axis: None = None,
    *,
    out: None = None,
    keepdims: Literal[False] = False,
    skipna: bool = False,
) -> ArgMinMax[np.intp]: ...
@overload
def argminmax(
    a: ArrayLike, axis: Axes, *, out: None = None, keepdims: bool = False, skipna: bool = False
) -> ArgMinMax[NDArray[np.intp]]: ...
@overload
def argminmax(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: None = None,
    keepdims: Literal[True],
    skipna: bool = False,
) -> ArgMinMax[NDArray[np.intp]]: ...
@overload
def argminmax(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: tuple[Out, Out],
    keepdims: bool = False,
    skipna: bool = False,
) -> ArgMinMax[Out]: ...
@overload
def argminmax(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: tuple[Any, Any] | None = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ArgMinMax[Any]: ...
@overload
def minmax(
    a: Tensor,
    axis: Axes | None = None,
    out: tuple[Tensor | None, Tensor | None] | None = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    *,
    skipna: bool = False,
) -> MinMax[Tensor]: ...
@overload
def minmax(
    a: NDArray[Item],
    axis: None = None,
    out: None = None,
    keepdims: Literal[False] | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    *,
    skipna: bool = False,
) -> MinMax[Item]: ...
@overload
def minmax(
    a: NDArray[Item],
    axis: Axes,
    out: None = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    *,
    skipna: bool = False,
) -> MinMax[NDArray[Item]]: ...
@overload
def minmax(
    a: NDArray[Item],
    axis: Axes | None = None,
    out: None = None,
    *,
    keepdims: Literal[True],
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    skipna: bool = False,
) -> MinMax[NDArray[Item]]: ...
@overload
def minmax(
    a: ArrayLike,
    axis: Axes | None,
    out: tuple[Out, Out],
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    *,
    skipna: bool = False,
) -> MinMax[Out]: ...
@overload
def minmax(
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    out: tuple[Out, Out],
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    skipna: bool = False,
) -> MinMax[Out]: ...
@overload
def minmax(
    a: ArrayLike,
    axis: Axes | None = None,
    out: tuple[Any, Any] | None = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    *,
    skipna: bool = False,
) -> MinMax[Any]: ...
@overload
def argabsmax(a: Tensor, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor: ...
@overload
def argabsmax(a: ArrayLike, axis: None = None, *, keepdims: Literal[False] = False) -> np.intp: ...
@overload
def argabsmax(a: ArrayLike, axis: Axes, *, keepdims: bool = False) -> NDArray[np.intp]: ...
@overload
def argabsmax(
    a: ArrayLike, axis: Axes | None = None, *, keepdims: Literal[True]
) -> NDArray[np.intp]: ...
@overload
def argabsmax(a: ArrayLike, axis: Axes | None = None, *, keepdims: bool = False) -> Any: ...
@overload
def absmax(
    a: Tensor, axis: Axes | None = None, *, out: Tensor | None = None, keepdims: bool = False
) -> Tensor: ...
@overload
def absmax(
    a: NDArray[np.int8], axis: None = None, *, out: None = None, keepdims: Literal[False] = False
) -> np.uint8: ...
@overload
def absmax(
    a: NDArray[np.int8], axis: Axes | None = None, *, out: None = None, keepdims: bool = False
) -> NDArray[np.uint8]: ...
@overload
def absmax(
    a: NDArray[np.int16], axis: None = None, *, out: None = None, keepdims: Literal[False] = False
) -> np.uint16: ...
@overload
def absmax(
    a: NDArray[np.int16], axis: Axes | None = None, *, out: None = None, keepdims: bool = False
) -> NDArray[np.uint16]: ...
@overload
def absmax(
    a: NDArray[np.int32], axis: None = None, *, out: None = None, keepdims: Literal[False] = False
) -> np.uint32: ...
@overload
def absmax(
    a: NDArray[np.int32], axis: Axes | None = None, *, out: None = None, keepdims: bool = False
) -> NDArray[np.uint32]: ...
@overload
def absmax(
    a: NDArray[np.int64], axis: None = None, *, out: None = None, keepdims: Literal[False] = False
) -> np.uint64: ...
@overload
def absmax(
    a: NDArray[np.int64], axis: Axes | None = None, *, out: None = None, keepdims: bool = False
) -> NDArray[np.uint64]: ...
@overload
def absmax(
    a: NDArray[_Magnitude], axis: None = None, *, out: None = None, keepdims: Literal[False] = False
) -> _Magnitude: ...
@overload
def absmax(
    a: NDArray[_Magnitude], axis: Axes, *, out: None = None, keepdims: bool = False
) -> NDArray[_Magnitude]: ...
@overload
def absmax(
    a: NDArray[_Magnitude], axis: Axes | None = None, *, out: None = None, keepdims: Literal[True]
) -> NDArray[_Magnitude]: ...
@overload
def absmax(a: ArrayLike, axis: Axes | None = None, *, out: Out, keepdims: bool = False) -> Out: ...
@overload
def absmax(
    a: ArrayLike, axis: Axes | None = None, *, out: AnyTensor | None = None, keepdims: bool = False
) -> Any: ...
