"""Casts and copies under PyTorch's and JAX's transformations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastkern._driver.driver import bind, function_named
from fastkern._driver.primitives import Arrays, ArraySpec, Primitive, Tracer


class Options(NamedTuple):
    """A dtype of None is the input's."""

    dtype: Any
    order: str
    saturate: bool


def cast(
    tracer: Tracer,
    name: str,
    x: Any,
    dtype: Any,
    order: Any,
    saturate: Any = False,
    copy: Any = True,
    device: Any = None,
) -> Any:
    x, dtype = tracer.as_array(x, name, "x"), tracer.as_dtype(dtype)
    if device is not None and str(device) != str(getattr(x, "device", None)):
        raise ValueError(f"astype does not move an array to {device}; leave out device")
    if dtype is not None and tracer.kind(dtype) == "i" and tracer.kept_dtype(dtype) != dtype:
        raise ValueError(
            f"JAX narrows {dtype} to {tracer.kept_dtype(dtype)}, which may not hold the result; "
            "ask for that dtype, or set jax_enable_x64"
        )
    order = "K" if order is None else order
    if not (copy or saturate) and order == "K" and not tracer.is_symbolic(x) and dtype == x.dtype:
        return x
    return tracer.call(CAST, (x,), Options(dtype, order, bool(saturate)))[0]


def _unless_clamped(tracer: Tracer, derivative: Any, x: Any, dtype: Any, options: Options) -> Any:
    """As for a clamp, an item that saturates has a derivative of zero."""
    if not options.saturate:
        return derivative
    if tracer.kind(dtype) == "c":
        raise NotImplementedError(
            "astype has no derivative for complex numbers that saturate; cast their parts"
        )
    xp = tracer.xp
    wide = x.dtype if x.dtype.itemsize >= 4 else xp.float32
    largest = min(float(xp.finfo(dtype).max), float(xp.finfo(wide).max))
    is_clamped = abs(tracer.cast(tracer.constant(x), wide)) > largest
    return xp.where(is_clamped, 0, tracer.cast(derivative, wide))


class Cast(Primitive):
    name, Options = "cast", Options

    def bind(self, arrays: Arrays, options: Any) -> Any:
        dtype = arrays[0].dtype if options.dtype is None else options.dtype
        return bind(function_named("astype"), dtype, order=options.order, saturate=options.saturate)

    def order(self, options: Any) -> str:
        return str(options.order).upper()

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        return tracer.call(self, arrays, options)

    def jvp(
        self, tracer: Tracer, arrays: Arrays, tangents: Arrays, results: Arrays, options: Any
    ) -> Arrays:
        dtype = results[0].dtype
        if tracer.kind(dtype) == "i":
            return [None]
        tangent = _unless_clamped(tracer, tangents[0], arrays[0], dtype, options)
        return [tracer.copy(tracer.cast(tangent, dtype))]

    def residuals(
        self, arrays: Arrays, varies: Sequence[bool], results: Arrays, options: Any
    ) -> Arrays:
        return arrays if options.saturate else [None]

    def vjp(
        self,
        tracer: Tracer,
        x: ArraySpec,
        residuals: Arrays,
        varies: Sequence[bool],
        cotangents: Arrays,
        options: Any,
    ) -> Arrays:
        (cotangent,) = cotangents
        return [
            tracer.cast(
                _unless_clamped(tracer, cotangent, residuals[0], cotangent.dtype, options), x.dtype
            )
        ]


CAST = Cast()
