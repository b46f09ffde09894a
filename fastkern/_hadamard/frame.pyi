from collections.abc import Callable
from typing import Any, final

from fastkern._driver.driver import Op

@final
class Transform(Op):
    def __init__(self, name: str, *, inverse: bool = False, several_axes: bool = False) -> None: ...
    @property
    def inverse(self) -> bool: ...
    def one_axis_function(self, inverse: bool) -> Callable[..., Any]: ...
