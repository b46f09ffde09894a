from collections.abc import Callable
from typing import Any, TypeVar, final

from typing_extensions import disjoint_base

from fastkern._driver.specs import ResultSpec

_Function = TypeVar("_Function")

@disjoint_base
class Op:
    @property
    def name(self) -> str: ...
    @property
    def function(self) -> Callable[..., Any]: ...

@final
class BoundOp:
    def result_specs(self, ndim: int, dtype: Any) -> list[ResultSpec]: ...

@final
class Batch: ...

@final
class DeferredCopy: ...

def implements(op: Op) -> Callable[[_Function], _Function]: ...
def bind(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> BoundOp: ...
