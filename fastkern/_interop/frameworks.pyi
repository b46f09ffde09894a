from typing import Any, final

from typing_extensions import disjoint_base

@final
class XlaBuffer:
    def __init__(self, stream: int, buffer: Any) -> None: ...
    @property
    def dtype(self) -> Any: ...

@disjoint_base
class Framework: ...
