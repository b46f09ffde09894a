from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

_Result = TypeVar("_Result")

def batch(
    func: Callable[..., _Result],
    arrays: Iterable[Any],
    /,
    *,
    out: Sequence[Any] | None = None,
    **kwargs: Any,
) -> list[_Result]: ...
