from collections.abc import Callable
from typing import Any, final

from fastkern._driver.driver import Op

@final
class Reduction(Op):
    def __init__(
        self,
        name: str,
        extremum: str,
        *,
        values: bool = False,
        indices: bool = False,
        skips_nan: bool = False,
    ) -> None: ...
    @property
    def extremum(self) -> str: ...
    @property
    def has_values(self) -> bool: ...
    @property
    def has_indices(self) -> bool: ...
    @property
    def skips_nan(self) -> bool: ...
    @property
    def result_type(self) -> Any: ...
    @property
    def numpy_function(self) -> Callable[..., Any] | None: ...
    def variant(
        self,
        *,
        extremum: str | None = None,
        values: bool | None = None,
        indices: bool | None = None,
        skips_nan: bool | None = None,
    ) -> Reduction: ...
