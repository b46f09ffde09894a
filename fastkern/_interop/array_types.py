"""Types for the stubs. Nothing imports this module when a program runs."""

from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from fastkern._interop.device_array import DeviceArray

# For mypy, the __getattr__ of pandas and xarray provides every member that they lack. Each protocol
# therefore has one that they define with another type.


class _TorchTensor(Protocol):
    def size(self) -> Any: ...
    def data_ptr(self) -> int: ...


class _HasNumpysMax(Protocol):
    def max(self, axis: Any, out: None, /) -> Any: ...


class _JaxArray(_HasNumpysMax, Protocol):
    def block_until_ready(self) -> Any: ...


class _CupyArray(_HasNumpysMax, Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


class _DaskArray(Protocol):
    def max(self, axis: Any, keepdims: bool, split_every: None, /) -> Any: ...
    def __dask_graph__(self) -> Any: ...


Item = TypeVar("Item", bound=np.generic)
Inexact = TypeVar("Inexact", bound=np.inexact[Any])
Shape = TypeVar("Shape", bound=tuple[int, ...])
Out = TypeVar("Out", bound=np.ndarray[Any, Any])
OtherOut = TypeVar("OtherOut", bound=np.ndarray[Any, Any])

# Another framework's array, which gets results of its own type.
AnyTensor: TypeAlias = _TorchTensor | _JaxArray | _CupyArray | _DaskArray | DeviceArray
Tensor = TypeVar("Tensor", bound=AnyTensor)

Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]
