from typing import Any, final

@final
class InteropContext:
    def memory_error(self, reason: str) -> BaseException: ...

def tensor_as_array(value: Any) -> Any: ...
