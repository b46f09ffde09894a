"""The reductions and top_k of fastkern.torch."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar

from torch import Tensor

import fastkern as fk
from fastkern._driver.torch_tracer import TRACER
from fastkern._reduce import ArgMinMax, MinMax, ValuesAndIndices
from fastkern._reduce.primitive import reduce
from fastkern._top_k import primitive as top_k_primitive
from fastkern._torch.calls import either, into, runs_directly

_Dims = int | Sequence[int] | None
_Result_co = TypeVar("_Result_co", covariant=True)


class Reduction(Protocol[_Result_co]):
    def __call__(
        self,
        a: Tensor,
        dim: _Dims = None,
        keepdim: bool = False,
        *,
        axis: _Dims = None,
        keepdims: bool | None = None,
        skipna: bool = False,
        out: Any = None,
    ) -> _Result_co: ...


def _reduction(name: str, result_type: Any = None) -> Reduction[Any]:
    plain = getattr(fk, name)

    def function(
        a: Tensor,
        dim: _Dims = None,
        keepdim: bool = False,
        *,
        axis: _Dims = None,
        keepdims: bool | None = None,
        skipna: bool = False,
        out: Any = None,
    ) -> Any:
        if axis is not None or keepdims is not None:
            dim = either("dim", dim, None, "axis", axis)
            keepdim = either("keepdim", keepdim, False, "keepdims", keepdims)
        if keepdim is not False and isinstance(keepdim, Tensor):
            raise TypeError(
                f"the third argument of fastkern.torch.{name} is keepdim; give out by name"
            )
        if skipna and result_type is None:
            raise TypeError(f"{name} takes no skipna; that is for the reductions that return pairs")
        if type(dim) is list:
            dim = tuple(dim)
        if not runs_directly(a):
            result = reduce(TRACER, name, result_type, a, dim, keepdim, skipna)
        elif skipna:
            result = plain(a, dim, keepdims=keepdim, skipna=True)
        else:
            result = plain(a, dim, keepdims=keepdim)
        return result if out is None else into(out, result)

    # torch.compile limits the number of compilations for each code object.
    function.__code__ = function.__code__.replace(co_name=name)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"Compute `fastkern.{name}` of a tensor. `dim` is `axis`, and `keepdim` is `keepdims`."
    )
    return function


argmax: Reduction[Tensor] = _reduction("argmax")
argmin: Reduction[Tensor] = _reduction("argmin")
nanargmax: Reduction[Tensor] = _reduction("nanargmax")
nanargmin: Reduction[Tensor] = _reduction("nanargmin")
argabsmax: Reduction[Tensor] = _reduction("argabsmax")
max: Reduction[Tensor] = _reduction("max")
min: Reduction[Tensor] = _reduction("min")
nanmax: Reduction[Tensor] = _reduction("nanmax")
nanmin: Reduction[Tensor] = _reduction("nanmin")
absmax: Reduction[Tensor] = _reduction("absmax")
max_with_index: Reduction[ValuesAndIndices[Tensor, Tensor]] = _reduction(
    "max_with_index", ValuesAndIndices
)
min_with_index: Reduction[ValuesAndIndices[Tensor, Tensor]] = _reduction(
    "min_with_index", ValuesAndIndices
)
argminmax: Reduction[ArgMinMax[Tensor]] = _reduction("argminmax", ArgMinMax)
minmax: Reduction[MinMax[Tensor]] = _reduction("minmax", MinMax)


def top_k(
    a: Tensor,
    k: int,
    dim: int | None = -1,
    *,
    axis: Any = ...,
    mode: Literal["largest", "smallest"] = "largest",
    sorted: bool = True,
) -> ValuesAndIndices[Tensor, Tensor]:
    """Compute `fastkern.top_k` of a tensor, with derivatives for the values. `dim` is `axis`."""
    if axis is not ...:
        either("dim", dim, -1, "axis", True)
        dim = axis
    if runs_directly(a):
        return fk.top_k(a, k, axis=dim, mode=mode, sorted=sorted)
    return top_k_primitive.top_k(TRACER, a, k, dim, mode)
