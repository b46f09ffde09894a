"""top_k under PyTorch's and JAX's transformations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastkern._driver.driver import bind, function_named
from fastkern._driver.primitives import Arrays, ArraySpec, Primitive, Tracer, stand_in
from fastkern._reduce import ValuesAndIndices
from fastkern._reduce.primitive import refuse_complex


class Options(NamedTuple):
    k: int
    axis: int
    mode: str


def top_k(tracer: Tracer, a: Any, k: Any, axis: Any, mode: Any) -> ValuesAndIndices:
    a = tracer.as_array(a, "top_k", "a")
    refuse_complex(tracer, "top_k", a)
    if axis is None:
        a, axis = a.reshape(-1), 0
    results = tracer.call(TOP_K, (a,), Options(tracer.integer(k), tracer.integer(axis), mode))
    return ValuesAndIndices(results[0], results[1])


class TopK(Primitive):
    name, Options = "top_k", Options

    def bind(self, arrays: Arrays, options: Any) -> Any:
        return bind(function_named("top_k"), options.k, axis=options.axis, mode=options.mode)

    def specs(self, arrays: Arrays, options: Any) -> list[ArraySpec]:
        """The public function would fix a symbolic k to its present value."""
        found = super().specs(arrays, options if type(options.k) is int else options._replace(k=0))
        shape = list(found[0].shape)
        shape[options.axis] = options.k
        return [ArraySpec(tuple(shape), spec.dtype) for spec in found]

    def check(self, arrays: Arrays, options: Any) -> None:
        axis = options.axis % len(arrays[0].shape) + 1
        function_named("top_k")(stand_in(arrays[0], np.int8), options.k, axis=axis)

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        return tracer.call(
            self, arrays, options._replace(axis=options.axis % (arrays[0].ndim - 1) + 1)
        )

    def jvp(
        self, tracer: Tracer, arrays: Arrays, tangents: Arrays, results: Arrays, options: Any
    ) -> Arrays:
        return [tracer.take(tangents[0], results[1], options.axis), None]

    def residuals(
        self, arrays: Arrays, varies: Sequence[bool], results: Arrays, options: Any
    ) -> Arrays:
        return results[1:]

    def vjp(
        self,
        tracer: Tracer,
        x: ArraySpec,
        residuals: Arrays,
        varies: Sequence[bool],
        cotangents: Arrays,
        options: Any,
    ) -> Arrays:
        return [tracer.scatter(cotangents[0], residuals[0], options.axis, x.shape)]


TOP_K = TopK()
