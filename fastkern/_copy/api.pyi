from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from fastkern._interop.device_array import DeviceArray

_Order: TypeAlias = Literal["K", "A", "C", "F"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

def astype(
    x: Any,
    dtype: Any,
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: _Order = "K",
    saturate: bool = False,
) -> Any: ...
def ascontiguousarray(a: Any, dtype: DTypeLike | None = None, *, like: Any = None) -> Any: ...
def asfortranarray(a: Any, dtype: DTypeLike | None = None, *, like: Any = None) -> Any: ...
def copy(a: Any, order: _Order = "K", subok: bool = False) -> Any: ...
def copyto(
    dst: Any, src: Any, casting: _Casting = "same_kind", where: ArrayLike = True
) -> None: ...
def tobytes(a: Any, order: _Order = "C", *, limit: SupportsIndex | None = None) -> bytes: ...
def to_device(a: Any) -> DeviceArray: ...
