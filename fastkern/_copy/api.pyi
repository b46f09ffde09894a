# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
from typing import Any, Literal, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastkern._interop.array_types import AnyTensor, Item, Out, Shape, Tensor
from fastkern._interop.device_array import DeviceArray

_Order: TypeAlias = Literal["K", "A", "C", "F"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

@overload
def astype(
    x: Tensor,
    dtype: Any,
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: _Order = "K",
    saturate: bool = False,
) -> Tensor: ...
@overload
def astype(
    x: np.ndarray[Shape, Any],
    dtype: type[Item] | np.dtype[Item],
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: _Order = "K",
    saturate: bool = False,
) -> np.ndarray[Shape, np.dtype[Item]]: ...
@overload
def astype(
    x: np.ndarray[Shape, Any],
    dtype: DTypeLike | None,
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: _Order = "K",
    saturate: bool = False,
) -> np.ndarray[Shape, np.dtype[Any]]: ...
@overload
def astype(
    x: np.generic,
    dtype: type[Item] | np.dtype[Item],
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: _Order = "K",
    saturate: bool = False,
) -> Item: ...
@overload
def astype(
    x: np.generic,
    dtype: DTypeLike | None,
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: _Order = "K",
    saturate: bool = False,
) -> Any: ...
@overload
def ascontiguousarray(a: Tensor, dtype: Any = None, *, like: Any = None) -> Tensor: ...
@overload
def ascontiguousarray(
    a: NDArray[Item], dtype: None = None, *, like: Any = None
) -> NDArray[Item]: ...
@overload
def ascontiguousarray(
    a: object, dtype: type[Item] | np.dtype[Item], *, like: Any = None
) -> NDArray[Item]: ...
@overload
def ascontiguousarray(
    a: object, dtype: DTypeLike | None = None, *, like: Any = None
) -> NDArray[Any]: ...

asfortranarray = ascontiguousarray

@overload
def copy(a: Tensor, order: _Order = "K", subok: bool = False) -> Tensor: ...
@overload
def copy(a: Out, order: _Order, subok: Literal[True]) -> Out: ...
@overload
def copy(a: Out, order: _Order = "K", *, subok: Literal[True]) -> Out: ...
@overload
def copy(a: NDArray[Item], order: _Order = "K", subok: bool = False) -> NDArray[Item]: ...
@overload
def copy(a: ArrayLike, order: _Order = "K", subok: bool = False) -> NDArray[Any]: ...
def copyto(
    dst: NDArray[Any] | AnyTensor,
    src: ArrayLike | AnyTensor,
    casting: _Casting = "same_kind",
    where: ArrayLike = True,
) -> None: ...
def tobytes(
    a: ArrayLike | AnyTensor, order: _Order = "C", *, limit: SupportsIndex | None = None
) -> bytes: ...
def to_device(a: ArrayLike | AnyTensor) -> DeviceArray: ...
