"""The dtype and shape of a result, found without any data."""

from collections.abc import Sequence
from typing import Any


class InputAxis:
    """An axis of a result that has the length of one of the input's axes."""

    def __init__(self, position: int) -> None:
        self.position = position


class ResultSpec:
    """Each of `axes` is an InputAxis or a length. No length is converted to an integer, so
    PyTorch's symbolic sizes pass through."""

    def __init__(self, dtype: Any, axes: Sequence[Any]) -> None:
        self.dtype, self.axes = dtype, axes

    def shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            input_shape[axis.position] if isinstance(axis, InputAxis) else axis
            for axis in self.axes
        )
