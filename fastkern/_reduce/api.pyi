from typing import Any, SupportsIndex, TypeAlias

from numpy._globals import _NoValueType
from numpy.typing import ArrayLike

from fastkern._reduce import ArgMinMax, MinMax, ValuesAndIndices

_Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
_OutPair: TypeAlias = tuple[Any, Any] | None

def argmax(
    a: Any, axis: _Axes = None, out: Any = None, *, keepdims: bool | _NoValueType = ...
) -> Any: ...
def argmin(
    a: Any, axis: _Axes = None, out: Any = None, *, keepdims: bool | _NoValueType = ...
) -> Any: ...
def nanargmax(
    a: Any, axis: _Axes = None, out: Any = None, *, keepdims: bool | _NoValueType = ...
) -> Any: ...
def nanargmin(
    a: Any, axis: _Axes = None, out: Any = None, *, keepdims: bool | _NoValueType = ...
) -> Any: ...
def max(
    a: Any,
    axis: _Axes = None,
    out: Any = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Any: ...
def min(
    a: Any,
    axis: _Axes = None,
    out: Any = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Any: ...
def nanmax(
    a: Any,
    axis: _Axes = None,
    out: Any = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Any: ...
def nanmin(
    a: Any,
    axis: _Axes = None,
    out: Any = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
) -> Any: ...
def max_with_index(
    a: Any,
    axis: _Axes = None,
    *,
    out: _OutPair = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ValuesAndIndices: ...
def min_with_index(
    a: Any,
    axis: _Axes = None,
    *,
    out: _OutPair = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ValuesAndIndices: ...
def argminmax(
    a: Any,
    axis: _Axes = None,
    *,
    out: _OutPair = None,
    keepdims: bool = False,
    skipna: bool = False,
) -> ArgMinMax: ...
def minmax(
    a: Any,
    axis: _Axes = None,
    out: _OutPair = None,
    keepdims: bool | _NoValueType = ...,
    initial: Any = ...,
    where: ArrayLike | _NoValueType = ...,
    *,
    skipna: bool = False,
) -> MinMax: ...
def argabsmax(a: Any, axis: _Axes = None, *, keepdims: bool = False) -> Any: ...
def absmax(a: Any, axis: _Axes = None, *, out: Any = None, keepdims: bool = False) -> Any: ...
