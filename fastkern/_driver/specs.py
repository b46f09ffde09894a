"""The dtype and shape of a result, found without any data."""

from collections.abc import Callable, Sequence
from typing import Any


class InputAxis:
    """An axis of a result that has the length of one of the input's axes."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __call__(self, input_shape: Sequence[Any]) -> Any:
        return input_shape[self.position]


class ResultSpec:
    """Each of `axes` is a length, or a function of the input's shape such as an InputAxis. No
    length is converted to an integer, so PyTorch's symbolic sizes pass through."""

    def __init__(self, dtype: Any, axes: Sequence[Callable[[Sequence[Any]], Any] | Any]) -> None:
        self.dtype, self.axes = dtype, axes

    def shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(axis(input_shape) if callable(axis) else axis for axis in self.axes)
