from typing import Any, Literal, SupportsIndex

from fastkern._reduce import ValuesAndIndices

def top_k(
    a: Any,
    k: SupportsIndex,
    /,
    *,
    axis: SupportsIndex | None = -1,
    mode: Literal["largest", "smallest"] = "largest",
    sorted: bool = True,
) -> ValuesAndIndices: ...
