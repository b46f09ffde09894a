"""quantize and dequantize under PyTorch's and JAX's transformations. Neither has a derivative."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastkern._driver.driver import bind, function_named
from fastkern._driver.primitives import Arrays, ArraySpec, Primitive, Record, Tracer
from fastkern._hadamard import primitive as hadamard
from fastkern._quantize.encoding import DEFAULT_BLOCKS, encoding_of
from fastkern._quantize.quantized import Quantized

_ARRAY_FIELDS = ("codes", "scales", "global_scale", "signs", "matrix")


def _flatten(q: Quantized) -> tuple[list[Any], tuple[Any, ...]]:
    names = [name for name in _ARRAY_FIELDS if not isinstance(getattr(q, name), (str, type(None)))]
    matrix_name = q.matrix if isinstance(q.matrix, str) else None
    return [getattr(q, name) for name in names], (
        " ".join(names),
        q.format,
        q.block,
        q.rotate,
        matrix_name,
        q.swizzle,
    )


def _unflatten(context: tuple[Any, ...], arrays: Arrays) -> Quantized:
    names, format, block, rotate, matrix_name, swizzle = context
    fields = {"scales": None, "matrix": matrix_name} | dict(zip(names.split(), arrays, strict=True))
    return Quantized(format=format, block=block, rotate=rotate, swizzle=swizzle, **fields)


def _check_host_parts(shape: tuple[int, ...], signs: Any, matrix: Any, options: Any) -> None:
    if options.rotate is not None:
        rotation = hadamard.Options(
            "fwht", None, (-1,), None, "natural", None, options.rotate, options.matrix_name, None
        )
        hadamard.check_rotation(signs, matrix, rotation, (shape[-1] or options.rotate,))
    if options.fixed_global_scale is not None:
        function_named("quantize")(np.empty(0), "nvfp4", global_scale=options.fixed_global_scale)


def _keywords_of(options: Any, global_scale: Any, signs: Any, matrix: Any) -> dict[str, Any]:
    """The arguments that quantize and Quantized share."""
    return {
        "format": options.format,
        "block": options.block,
        "rotate": options.rotate,
        "swizzle": options.swizzle,
        "global_scale": options.fixed_global_scale if global_scale is None else global_scale,
        "signs": signs,
        "matrix": options.matrix_name if matrix is None else matrix,
    }


# ---- Quantising ----


class QuantizeOptions(NamedTuple):
    format: str
    block: int | None
    rotate: int | None
    matrix_name: str | None
    fixed_global_scale: float | None
    swizzle: bool
    scale_rule: str


def quantize(
    tracer: Tracer,
    x: Any,
    format: Any,
    block: Any,
    rotate: Any,
    signs: Any,
    matrix: Any,
    scale_rule: Any,
    global_scale: Any,
    swizzle: Any,
) -> Quantized:
    x, block = tracer.as_array(x, "quantize", "x"), tracer.integer(block)
    if tracer.can_check(x):
        given = {
            "block": block,
            "rotate": rotate,
            "signs": signs,
            "matrix": matrix,
            "scale_rule": scale_rule,
            "global_scale": global_scale,
            "swizzle": swizzle,
        }
        bind(function_named("quantize"), format, **given).result_specs(x.ndim, x.dtype)
    rotate, swizzle = tracer.integer(rotate), bool(swizzle)
    signs, matrix, matrix_name = hadamard.rotation_operands(
        tracer, "quantize", x, lambda: x.shape[-1], rotate, signs, matrix
    )
    global_scale, fixed = tracer.array_or_number(global_scale, "quantize", "global_scale")
    arrays = [a if a is None else tracer.constant(a) for a in (x, global_scale, signs, matrix)]
    options = QuantizeOptions(format, block, rotate, matrix_name, fixed, swizzle, scale_rule)
    results = tracer.call(QUANTIZE, arrays, options)
    if block is None:
        block = DEFAULT_BLOCKS[format] or tracer.fixed_length(x.shape[-1]) or None
    signs = None if signs is None else tracer.copy(tracer.cast(arrays[2], tracer.xp.float32))
    matrix = matrix_name if matrix is None else tracer.copy(arrays[3])
    global_scale = results[2] if format == "nvfp4" else None
    return Quantized(
        results[0], results[1], global_scale, format, block, rotate, signs, matrix, swizzle
    )


class Quantize(Primitive):
    name, Options = "quantize", QuantizeOptions
    operands, host_operands = ("x", "global_scale", "signs", "matrix"), ("matrix",)
    record = Record(Quantized, _flatten, _unflatten)

    def bind(self, arrays: Arrays, options: Any) -> Any:
        return bind(
            function_named("quantize"),
            scale_rule=options.scale_rule,
            **_keywords_of(options, *arrays[1:]),
        )

    def check(self, arrays: Arrays, options: Any) -> None:
        _check_host_parts(arrays[0].shape, arrays[2], arrays[3], options)

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        has_global_scale = arrays[1] is not None or options.fixed_global_scale is not None
        if (
            any(is_mapped[1:])
            or options.swizzle
            or (options.format == "nvfp4" and not has_global_scale)
        ):
            return None
        return tracer.call(self, arrays, options)


QUANTIZE = Quantize()


# ---- Dequantising ----


class DequantizeOptions(NamedTuple):
    format: str
    block: int | None
    rotate: int | None
    matrix_name: str | None
    fixed_global_scale: float | None
    swizzle: bool
    dtype: Any


def dequantize(tracer: Tracer, q: Any, dtype: Any) -> Any:
    if not isinstance(q, Quantized):
        function_named("dequantize")(q)  # This raises the error.
    codes, scales = (
        tracer.as_array(q.codes, "dequantize", "codes"),
        tracer.as_array(q.scales, "dequantize", "scales"),
    )
    signs, matrix, matrix_name = hadamard.rotation_operands(
        tracer,
        "dequantize",
        codes,
        lambda: encoding_of(q).check_parts(codes, scales)[-1],
        q.rotate,
        q.signs,
        q.matrix,
    )
    global_scale, fixed = tracer.array_or_number(q.global_scale, "dequantize", "global_scale")
    block, rotate = tracer.integer(q.block), tracer.integer(q.rotate)
    options = DequantizeOptions(
        q.format, block, rotate, matrix_name, fixed, bool(q.swizzle), tracer.as_dtype(dtype)
    )
    return tracer.call(DEQUANTIZE, (codes, scales, global_scale, signs, matrix), options)[0]


def _refuse_derivative() -> NoReturn:
    raise NotImplementedError(
        "dequantize has no derivative for its scales, signs or matrix; detach them, or decode with "
        "scales of 1 and multiply by the learnt ones"
    )


class Dequantize(Primitive):
    name, Options = "dequantize", DequantizeOptions
    operands, host_operands = ("codes", "scales", "global_scale", "signs", "matrix"), ("matrix",)

    def bind(self, arrays: Arrays, options: Any) -> Any:
        return bind(function_named("dequantize"), options.dtype)

    def input_of(self, arrays: Arrays, options: Any) -> Any:
        return Quantized(arrays[0], arrays[1], **_keywords_of(options, *arrays[2:]))

    def specs(self, arrays: Arrays, options: Any) -> list[ArraySpec]:
        shape = encoding_of(self.input_of(arrays, options)).check_parts(arrays[0], arrays[1])
        return super().specs([ArraySpec(shape, arrays[0].dtype)], options)

    def check(self, arrays: Arrays, options: Any) -> None:
        _check_host_parts(self.specs(arrays, options)[0].shape, arrays[3], arrays[4], options)

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        codes, scales, *rest = arrays
        if any(is_mapped[2:]) or options.swizzle:
            return None
        if scales is not None and not is_mapped[1]:
            scales = tracer.xp.broadcast_to(scales, (codes.shape[0], *scales.shape))
        return tracer.call(self, (codes, scales, *rest), options)

    def jvp(self, *_: Any) -> Arrays:
        _refuse_derivative()

    def vjp(self, *_: Any) -> Arrays:
        _refuse_derivative()


DEQUANTIZE = Dequantize()
