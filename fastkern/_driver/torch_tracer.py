"""Registers each Primitive as an operator of PyTorch. Importing this module imports PyTorch."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, get_type_hints

import numpy as np
import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.fx import Proxy
from torch.utils import _pytree as pytree

from fastkern._core.dtypes import as_dtype
from fastkern._driver import primitives
from fastkern._driver.primitives import Arrays, Primitive, Record, Tracer
from fastkern._interop.containers import to_plain

if torch.__version__ < "2.8.dev":  # PyTorch's version compares by its numbers.
    raise ImportError(f"fastkern's operators need PyTorch 2.8 or later, not {torch.__version__}")

_LIBRARY = torch.library.Library("fastkern", "DEF")
_SCHEMA_TYPES = {
    bool: "bool",
    int: "SymInt",
    int | None: "SymInt?",
    tuple[int, ...] | None: "SymInt[]?",
    float | None: "float?",
    str: "str",
    str | None: "str?",
    Any: "ScalarType?",
}


def _torch_dtype(value: Any) -> Any:
    dtype = as_dtype(value)
    if not (
        isinstance(found := getattr(torch, dtype.name, None), torch.dtype)
        and getattr(dtype, "isnative", True)
    ):
        raise TypeError(f"PyTorch has no dtype {dtype}")
    return found


# This is torch.compiler.assume_constant_result, which would take a second to import the compiler.
_torch_dtype._dynamo_marked_constant = True  # type: ignore[attr-defined]


class TorchTracer(Tracer):
    xp = torch

    def call(self, primitive: Primitive, arrays: Arrays, options: Any) -> Any:
        overloads = getattr(torch.ops.fastkern, primitive.name)
        operator = (
            overloads.waiting if self._waits(primitive, arrays, options) else overloads.default
        )
        if not self.can_check(arrays[0]):
            return operator(*arrays, *options)
        try:
            return operator(*arrays, *options)
        except RuntimeError:  # If an option does not fit the schema, fastkern has the better error.
            primitive.specs(primitives.specs_of(arrays), options)
            raise

    def _waits(self, primitive: Primitive, arrays: Arrays, options: Any) -> bool:
        """Whether the call reads from the host or the GPU at once, which a CUDA graph cannot
        replay."""
        for name, array in zip(primitive.operands, arrays, strict=True):
            if array is None:
                continue
            is_apart = (
                not isinstance(array, Proxy)
                and array.is_cpu
                and getattr(arrays[0], "is_cuda", False) is True
            )
            if name in primitive.host_operands or is_apart:
                return True
        return primitive.waits(self, arrays, options)

    def loop(self, step: Callable[[Arrays], Arrays], arrays: Arrays) -> Arrays:
        if arrays[0].shape[0] == 0:
            raise ValueError("this call is mapped one example at a time, so it needs at least one")
        rows = [step(parts) for parts in zip(*arrays, strict=True)]
        return [torch.stack(column) for column in zip(*rows, strict=True)]

    def is_array(self, value: Any) -> bool:
        return isinstance(value, (Tensor, Proxy))

    def is_symbolic(self, value: Any) -> bool:
        return isinstance(value, (torch.SymInt, torch.SymFloat, Proxy))

    def can_check(self, array: Any) -> bool:
        return not (
            torch.compiler.is_compiling() or isinstance(array, Proxy) or torch._C._is_tracing()
        )

    def fixed_length(self, length: Any) -> int | None:
        if torch.compiler.is_dynamo_compiling():
            return (
                length if torch.fx.experimental.symbolic_shapes.has_static_value(length) else None
            )
        return super().fixed_length(length)

    def as_array(self, value: Any, name: str, what: str) -> Any:
        if isinstance(value, Tensor) and (
            value.layout != torch.strided or value.is_nested or value.is_quantized
        ):
            raise TypeError(
                f"{name} needs a dense tensor as {what}, not a sparse, nested or quantised one"
            )
        if isinstance(value, Tensor) and hasattr(type(value), "to_local"):
            raise TypeError(
                f"{name} works on one device; pass the DTensor's to_local() or full_tensor()"
            )
        if value is None or self.is_array(value):
            return value
        if torch.compiler.is_dynamo_compiling():
            return torch.as_tensor(np.array(value))
        array = to_plain(value, name, what)
        if array.dtype.type.__module__ == "ml_dtypes":
            array = array.astype(np.float32)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))

    def array_or_number(self, value: Any, name: str, what: str) -> tuple[Any, Any]:
        """A Proxy may turn out to be a tensor or a number."""
        if isinstance(value, Proxy):
            return value.tracer.create_proxy("call_function", _as_double, (value,), {}), None
        return super().array_or_number(value, name, what)

    def as_dtype(self, value: Any) -> Any:
        is_ready = value is None or isinstance(value, (torch.dtype, Proxy))
        return value if is_ready else _torch_dtype(value)

    def kind(self, dtype: Any) -> str:
        """The dtype of a Proxy is not known yet, and is taken to be a float."""
        if isinstance(dtype, Proxy) or dtype.is_floating_point:
            return "f"
        return "c" if dtype.is_complex else "i"

    def cast(self, array: Any, dtype: Any, beside: Any = None) -> Any:
        array = array if dtype.is_complex else array.real
        return array.to(dtype) if beside is None else array.to(beside.device, dtype)

    def copy(self, array: Any) -> Any:
        return array.clone()

    def constant(self, array: Any) -> Any:
        return array.detach()

    def moveaxis(self, array: Any, source: Any, destination: Any) -> Any:
        """vmap has no rule for torch.moveaxis."""
        return array.movedim(source, destination)

    def padded(self, array: Any, count: Any) -> Any:
        return torch.nn.functional.pad(array, (0, count))

    def take(self, array: Any, indices: Any, axis: int) -> Any:
        return array.gather(axis, indices)

    def scatter(self, values: Any, indices: Any, axis: int, shape: Sequence[Any]) -> Any:
        return values.new_zeros(shape).scatter(axis, indices, values)


TRACER = TorchTracer()


def _as_double(value: Any) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64)


# ---- The kernels of an operator. Each takes the operands and then the options. ----


def _split(primitive: Primitive, arguments: Sequence[Any]) -> tuple[Arrays, Any]:
    count = len(primitive.operands)
    options = [
        tuple(option) if isinstance(option, list) else option for option in arguments[count:]
    ]
    return arguments[:count], primitive.Options(*options)


def _new_results(primitive: Primitive, arrays: Arrays, options: Any) -> list[Tensor]:
    x, order = arrays[0], primitive.order(options)
    results = []
    for shape, dtype in primitives.result_specs(primitive, TRACER, arrays, options):
        dtype, backwards = getattr(torch, dtype.name), list(reversed(range(len(shape))))
        if order == "K":
            results.append(torch.empty_like(x, dtype=dtype))
        elif order == "F" or (order == "A" and x.permute(backwards).is_contiguous()):
            results.append(torch.empty_permuted(shape, backwards, dtype=dtype, device=x.device))
        else:
            results.append(x.new_empty(shape, dtype=dtype))
    return results


def _run(primitive: Primitive, *arguments: Any) -> list[Tensor]:
    arrays, options = _split(primitive, arguments)
    results = _new_results(primitive, arrays, options)
    arrays = [
        array.cpu() if array is not None and name in primitive.host_operands else array
        for name, array in zip(primitive.operands, arrays, strict=True)
    ]
    primitives.run(primitive, arrays, options, results)
    return results


def _run_without_data(primitive: Primitive, *arguments: Any) -> list[Tensor]:
    """PyTorch comes here whenever any operand is on the meta device."""
    arrays, options = _split(primitive, arguments)
    for name, array in zip(primitive.operands, arrays, strict=True):
        if array is not None and array.is_meta and not arrays[0].is_meta:
            raise ValueError(
                f"the input is on {arrays[0].device}, but {name} is on meta, and so has no values"
            )
    return _new_results(primitive, arrays, options)


def _run_mapped(
    primitive: Primitive, _: Any, axes: Sequence[Any], *arguments: Any
) -> tuple[Any, ...]:
    arrays, options = _split(primitive, arguments)
    return primitives.map_call(primitive, TRACER, arrays, axes[: len(arrays)], options)


class _Derivative(torch.autograd.function._SingleLevelFunction):
    """An operator's node in one level of autograd. torch.library's own node has no forward mode,
    and is refused by torch.func. This one acts as those of PyTorch's built-in operators do."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Primitive, Any, Callable[[], Arrays]], *arrays: Any) -> Any:
        ctx.primitive, ctx.options, run_below = call
        results = run_below()
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[r for r in results if TRACER.kind(r.dtype) == "i"])
        ctx.save_for_forward(*arrays, *results)
        ctx.x, ctx.varies = primitives.specs_of(arrays[:1])[0], ctx.needs_input_grad[1:]
        if any(ctx.varies):
            ctx.save_for_backward(
                *ctx.primitive.residuals(arrays, ctx.varies, results, ctx.options)
            )
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        if all(cotangent is None for cotangent in cotangents):
            return (None,) * (1 + len(ctx.varies))
        return None, *ctx.primitive.vjp(
            TRACER, ctx.x, ctx.saved_tensors, ctx.varies, cotangents, ctx.options
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch turns forward mode off here, which would lose the derivatives of outer levels.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [a if a is None else torch._unpack_dual(a, 0).primal for a in ctx.saved_tensors]
            arrays, results = saved[: len(tangents)], saved[len(tangents) :]
            return tuple(ctx.primitive.jvp(TRACER, arrays, tangents, results, ctx.options))


def _run_with_derivative(
    primitive: Primitive, operator: Any, keys: Any, *arguments: Any
) -> list[Tensor]:
    arrays, options = _split(primitive, arguments)
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def run_below() -> Any:
        with ExitStack() as stack:
            if torch._C._are_functorch_transforms_active():  # Its outer levels need autograd back.
                stack.enter_context(torch.set_grad_enabled(modes[0]))
                stack.enter_context(forward_ad._set_fwd_grad_enabled(modes[1]))
            stack.enter_context(torch._C._AutoDispatchBelowAutograd())
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    with enable_single_level_autograd_function():
        node: Any = _Derivative
        return list(node.apply((primitive, options, run_below), *arrays))


# ---- Registration ----


def _register_operator(primitive: Primitive, overload: str, tags: Sequence[Any]) -> None:
    operands = [f"Tensor{'?' * bool(i)} {name}" for i, name in enumerate(primitive.operands)]
    options = [
        f"{_SCHEMA_TYPES[hint]} {name}" for name, hint in get_type_hints(primitive.Options).items()
    ]
    name = f"{primitive.name}.{overload}".removesuffix(".default")
    _LIBRARY.define(
        f"{name}({', '.join(operands + options)}) -> Tensor[]",
        tags=(torch.Tag.pt2_compliant_tag, *tags),
    )
    operator = getattr(getattr(torch.ops.fastkern, primitive.name), overload)
    run = torch._disable_dynamo(partial(_run, primitive))  # type: ignore[attr-defined]
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    _LIBRARY.impl(
        name, partial(_run_with_derivative, primitive, operator), "Autograd", with_keyset=True
    )
    torch.library.register_fake(operator, partial(_run_without_data, primitive), lib=_LIBRARY)
    torch.library.register_vmap(operator, partial(_run_mapped, primitive), lib=_LIBRARY)


def _register_record(record: Record) -> None:
    pytree.register_pytree_node(
        record.kind,
        record.flatten,
        lambda arrays, context: record.unflatten(context, list(arrays)),
        serialized_type_name=f"fastkern.{record.kind.__name__}",
        to_dumpable_context=list,
        from_dumpable_context=tuple,
        flatten_with_keys_fn=partial(_flatten_with_keys, record),
    )


def _flatten_with_keys(record: Record, value: Any) -> tuple[list[Any], Any]:
    arrays, context = record.flatten(value)
    return [
        (pytree.GetAttrKey(name), array)
        for name, array in zip(context[0].split(), arrays, strict=True)
    ], context


for _primitive in primitives.PRIMITIVES:
    _register_operator(_primitive, "default", [])
    # torch.compile keeps an operator with this tag out of its CUDA graphs.
    _register_operator(_primitive, "waiting", [torch.Tag.cudagraph_unsafe])
    if _primitive.record:
        _register_record(_primitive.record)
