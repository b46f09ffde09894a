"""What the functions of fastkern.torch share.

A call that PyTorch does not have to see goes straight to the plain function, which saves most of
its time. Any other goes to an operator.
"""

from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

_Result = TypeVar("_Result")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def runs_directly(x: Any) -> bool:
    """Whether no derivative, transformation, mode or subclass is concerned with a call on `x`."""
    return (
        not is_dynamo_compiling()
        and type(x) in _PLAIN_TYPES
        and not (x.requires_grad and torch.is_grad_enabled())
        and forward_ad._current_level < 0
        and not (_are_functorch_transforms_active() or _len_torch_dispatch_stack() or x.is_meta)
    )


def is_plain_argument(value: Any) -> bool:
    """For an argument that the plain function reads on the host."""
    return not isinstance(value, Tensor) or (runs_directly(value) and value.is_cpu)


def record_whole(proxy: Proxy, function: Any, *arguments: Any) -> Tensor:
    """Has torch.fx record one call of the function."""
    return cast(Tensor, proxy.tracer.create_proxy("call_function", function, arguments, {}))


def either(name: str, value: Any, default: Any, other_name: str, other: Any) -> Any:
    """For an argument with two names. `other` is None if it was not given."""
    if other is None:
        return value
    if value is not default and value != default:
        raise TypeError(f"{name} and {other_name} are two names for one argument; give only one")
    return other


def into(out: Any, result: _Result) -> _Result:
    """Copies a result, or a pair of those, to `out` unless that is None."""
    if out is None:
        return result
    if not isinstance(result, tuple):
        _check_out(out, result)
        return cast(_Result, out.copy_(result))
    if not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError("out must be a tuple of two tensors")
    pairs = list(zip(out, result, strict=True))
    for target, part in pairs:
        if target is not None:
            _check_out(target, part)
    return type(result)(*[part if target is None else target.copy_(part) for target, part in pairs])


def _check_out(out: Any, result: Any) -> None:
    if isinstance(result, Proxy):
        return
    if not isinstance(out, Tensor):
        raise TypeError(f"out must be a tensor, not a {type(out).__name__}")
    if out.is_meta != result.is_meta:
        raise ValueError(f"the input is on {result.device}, but out is on {out.device}")
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise ValueError(f"out needs shape {tuple(result.shape)} and dtype {result.dtype}")
