"""Registers each Primitive as a primitive of JAX, which XLA calls back with its own buffers.
Importing this module imports JAX."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from fastkern._core import runtime
from fastkern._core.dtypes import as_dtype
from fastkern._driver import primitives
from fastkern._driver.driver import read_on_host
from fastkern._driver.primitives import Arrays, Primitive, Tracer
from fastkern._interop.containers import to_plain
from fastkern._interop.frameworks import XlaBuffer

_TRACED, _ABSENT = "traced", "absent"


class _HostArray(NamedTuple):
    """A host operand whose values are known while JAX traces. It can be hashed."""

    shape: tuple[int, ...]
    dtype: Any
    data: bytes


class _Call(NamedTuple):
    """Everything about a call except the arrays that JAX passes."""

    primitive: Primitive
    operands: tuple[_HostArray | str, ...]
    options: Any

    def complete(self, traced: Arrays, with_known: bool = True) -> list[Any]:
        """Returns one item for each operand, given one for each that is traced."""
        remaining = iter(traced)
        arrays: list[Any] = []
        for operand in self.operands:
            if isinstance(operand, _HostArray) and with_known:
                arrays.append(np.frombuffer(operand.data, operand.dtype).reshape(operand.shape))
            else:
                arrays.append(next(remaining) if operand == _TRACED else None)
        return arrays

    def result_types(self, traced: Arrays) -> list[Any]:
        specs = primitives.result_specs(self.primitive, TRACER, self.complete(traced), self.options)
        return [
            jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(np.dtype(dtype.name)))
            for shape, dtype in specs
        ]


class JaxTracer(Tracer):
    xp = jnp

    def call(self, primitive: Primitive, arrays: Arrays, options: Any) -> Arrays:
        operands: list[_HostArray | str] = []
        for name, array in zip(primitive.operands, arrays, strict=True):
            if (
                array is None
                or isinstance(array, jax.core.Tracer)
                or name not in primitive.host_operands
            ):
                operands.append(_ABSENT if array is None else _TRACED)
            else:
                known = np.asarray(array)
                operands.append(_HostArray(known.shape, known.dtype, known.tobytes()))
        traced = [
            _on_device(a) for a, operand in zip(arrays, operands, strict=True) if operand == _TRACED
        ]
        call = _Call(primitive, tuple(operands), options)
        call.result_types(traced)  # A bad argument raises here, and not inside JAX.
        runtime.record_jax_route()
        results: Arrays = _JAX_PRIMITIVES[primitive].bind(*traced, call=call)
        return results

    def loop(self, step: Callable[[Arrays], Arrays], arrays: Arrays) -> Arrays:
        results: Arrays = jax.lax.map(step, arrays)
        return results

    def is_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def is_symbolic(self, value: Any) -> bool:
        return bool(jax.export.is_symbolic_dim(value))

    def as_array(self, value: Any, name: str, what: str) -> Any:
        if value is None or self.is_array(value):
            return value
        if isinstance(value, (list, tuple)) and any(map(self.is_array, jax.tree.leaves(value))):
            return jnp.asarray(value)
        array = to_plain(value, name, what)
        return array.astype(array.dtype.newbyteorder("="))

    def as_dtype(self, value: Any) -> Any:
        return (
            None
            if value is None
            else np.dtype(value if isinstance(value, np.dtype) else as_dtype(value).name)
        )

    def kind(self, dtype: Any) -> str:
        if jnp.issubdtype(dtype, jnp.floating):
            return "f"
        return "c" if jnp.issubdtype(dtype, jnp.complexfloating) else "i"

    def cast(self, array: Any, dtype: Any, beside: Any = None) -> Any:
        array = jnp.asarray(array)
        return (array if self.kind(dtype) == "c" else array.real).astype(dtype)

    def constant(self, array: Any) -> Any:
        return jax.lax.stop_gradient(array) if self.is_array(array) else array

    def padded(self, array: Any, count: Any) -> Any:
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, count)])

    def take(self, array: Any, indices: Any, axis: int) -> Any:
        return jnp.take_along_axis(array, indices, axis)

    def kept_dtype(self, dtype: Any) -> Any:
        return jax.dtypes.canonicalize_dtype(dtype)


TRACER = JaxTracer()


def _on_device(array: Any) -> Any:
    """A kernel needs whole arrays. XLA gathers them itself, unless their sharding is explicit."""
    if not isinstance(array, (np.ndarray, jax.core.Tracer)) and array.is_deleted():
        raise ValueError("this JAX array was deleted or donated; pass one that still has its data")
    converted = jnp.asarray(array)
    if (
        isinstance(array, np.ndarray)
        and array.dtype.kind in "iu"
        and not np.array_equal(array.astype(converted.dtype), array)
    ):
        raise ValueError(
            f"the values do not fit {converted.dtype}, to which JAX narrows {array.dtype}; set "
            "jax_enable_x64"
        )
    sharding = jax.typeof(converted).sharding
    if any(sharding.spec):
        return jax.sharding.reshard(converted, sharding.update(spec=jax.P()))
    return converted


# ---- Running ----


def _run(call: _Call, context: Any, results: Arrays, *buffers: Any) -> None:
    is_on_gpu = results[0].__dlpack_device__()[0] != 1
    wrap = partial(XlaBuffer, context.stream if is_on_gpu else 0)
    arrays = call.complete([wrap(buffer) for buffer in buffers])
    for i, name in enumerate(call.primitive.operands):
        if type(arrays[i]) is XlaBuffer and name in call.primitive.host_operands:
            arrays[i] = read_on_host(arrays[i])
    # XLA's threads flush subnormal numbers to zero, which would change the answers.
    runtime.call_with_default_floats(
        primitives.run, call.primitive, arrays, call.options, [wrap(result) for result in results]
    )


def _call_back(*traced: Any, call: _Call) -> Any:
    return buffer_callback(partial(_run, call), call.result_types(traced))(*traced)


def _abstract_results(*traced: Any, call: _Call) -> list[Any]:
    """Inside shard_map, the results vary over the same devices as the input."""
    x = traced[0]
    if any(_varying_axes(other) - _varying_axes(x) for other in traced):
        raise NotImplementedError(
            "inside shard_map, the input has to vary over every mesh axis that another argument "
            "varies over; mark it so with jax.lax.pcast(x, axis, to='varying')"
        )
    whole = x.sharding.update(spec=jax.P())
    return [
        x.update(shape=r.shape, dtype=r.dtype, weak_type=False, sharding=whole)
        for r in call.result_types(traced)
    ]


def _varying_axes(aval: Any) -> Any:
    return aval.mat.varying if hasattr(aval, "mat") else aval.vma


# ---- Transformations ----


def _map(traced: Arrays, axes: Sequence[int | None], *, call: _Call) -> tuple[Any, ...]:
    return primitives.map_call(
        call.primitive, TRACER, call.complete(traced), call.complete(axes, False), call.options
    )


def _jvp(traced: Arrays, tangents: Arrays, *, call: _Call) -> tuple[Any, ...]:
    results = _JAX_PRIMITIVES[call.primitive].bind(*traced, call=call)
    given = call.complete([None if type(t) is ad.Zero else t for t in tangents], False)
    found: Arrays = [None] * len(results)
    if any(t is not None for t in given) and any(TRACER.kind(r.dtype) != "i" for r in results):
        found = call.primitive.jvp(TRACER, call.complete(traced), given, results, call.options)
    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    return results, [zero if t is None else t for t, zero in zip(found, zeros, strict=True)]


def _transpose(cotangents: Arrays, x: Any, *others: Any, call: _Call) -> list[Any]:
    """A jvp rule passes its tangent only to a primitive that is linear in its input."""
    gradient = None
    if type(cotangents[0]) is not ad.Zero:
        arrays, varies = call.complete([None, *others]), [True] + [False] * (len(call.operands) - 1)
        residuals = call.primitive.residuals(arrays, varies, [None], call.options)
        spec = primitives.ArraySpec(x.aval.shape, x.aval.dtype)
        gradient = call.primitive.vjp(TRACER, spec, residuals, varies, cotangents, call.options)[0]
    return [gradient] + [None] * len(others)


def _register(primitive: Primitive) -> Any:
    registered = core.Primitive(f"fastkern_{primitive.name}")
    registered.multiple_results = True
    registered.def_impl(jax.jit(_call_back, static_argnames="call"))
    registered.def_abstract_eval(_abstract_results)
    mlir.register_lowering(registered, mlir.lower_fun(_call_back, multiple_results=True))
    batching.primitive_batchers[registered] = _map
    ad.primitive_jvps[registered] = _jvp
    ad.primitive_transposes[registered] = _transpose
    if record := primitive.record:
        jax.tree_util.register_pytree_node(record.kind, record.flatten, record.unflatten)
    return registered


_JAX_PRIMITIVES = {primitive: _register(primitive) for primitive in primitives.PRIMITIVES}
