from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, final

_Result = TypeVar("_Result")

@final
class SavedOut:
    def __init__(self, out: Any) -> None: ...

def batch(
    func: Callable[..., _Result],
    arrays: Iterable[Any],
    /,
    *args: Any,
    out: Sequence[Any] | None = None,
    **kwargs: Any,
) -> list[_Result]: ...
