"""The reductions under PyTorch's and JAX's transformations.

As in both frameworks' own functions, a value that comes with an index takes its derivative from the
item at that index. Any other value takes the mean of those of the items that equal it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastkern._driver.driver import bind, function_named
from fastkern._driver.primitives import Arrays, ArraySpec, Primitive, Tracer, stand_in


class Options(NamedTuple):
    function: str
    axes: tuple[int, ...] | None
    keepdims: bool
    skipna: bool


def refuse_complex(tracer: Tracer, name: str, a: Any) -> None:
    if tracer.kind(a.dtype) == "c":
        raise TypeError(
            f"{name} has no kernel for complex numbers, and so cannot be traced or "
            "differentiated; pass their real parts or their magnitudes"
        )


def reduce(
    tracer: Tracer, name: str, result_type: Any, a: Any, axis: Any, keepdims: bool, skipna: bool
) -> Any:
    """`result_type` is None if the reduction has one result."""
    a = tracer.as_array(a, name, "a")
    refuse_complex(tracer, name, a)
    axes = tracer.integers(axis if axis is None or isinstance(axis, tuple) else (axis,))
    results = tracer.call(REDUCE, (a,), Options(name, axes, bool(keepdims), bool(skipna)))
    return results[0] if result_type is None else result_type(results[0], results[1])


def _keywords_of(options: Options) -> dict[str, Any]:
    axis = options.axes[0] if options.axes and len(options.axes) == 1 else options.axes
    return {"axis": axis, "keepdims": options.keepdims} | (
        {"skipna": True} if options.skipna else {}
    )


def _reduced_axes(options: Options, ndim: int) -> tuple[int, ...]:
    """They rise, and count from the end, so they stay right when an axis is put in front."""
    listed = range(ndim) if options.axes is None or ndim == 0 else options.axes
    return tuple(sorted([int(axis) % ndim - ndim for axis in listed]))


class _Slices:
    """Turns an input into one row for each slice, and back."""

    def __init__(self, tracer: Tracer, shape: Sequence[Any], options: Options) -> None:
        self.tracer, self.axes = tracer, _reduced_axes(options, len(shape))
        self.ends = tuple(range(-len(self.axes), 0))
        self.kept = [shape[axis] for axis in range(-len(shape), 0) if axis not in self.axes]
        self.reduced = [shape[axis] for axis in self.axes]
        self.shape = (*self.kept, math.prod(self.reduced))

    def rows_of(self, array: Any) -> Any:
        return self.tracer.moveaxis(array, self.axes, self.ends).reshape(self.shape)

    def from_rows(self, rows: Any) -> Any:
        return self.tracer.moveaxis(rows.reshape((*self.kept, *self.reduced)), self.ends, self.axes)

    def column_of(self, result: Any) -> Any:
        return result.reshape((*self.kept, 1))

    def positions(self, indices: Any) -> Any:
        """A slice of only NaN has the index -1, and its value is its first item."""
        return self.column_of(self.tracer.xp.where(indices < 0, 0, indices))


def _shares(tracer: Tracer, rows: Any, values: Any, options: Options) -> tuple[Any, Any]:
    """Returns which items equal their row's value, and the derivative of the value by each."""
    xp, dtype = tracer.xp, rows.dtype if rows.dtype.itemsize >= 4 else tracer.xp.float32
    rows, values = (tracer.cast(tracer.constant(a), dtype) for a in (rows, values))
    keys = abs(rows) if options.function == "absmax" else rows
    is_equal = (keys == values) | (xp.isnan(keys) & xp.isnan(values))
    share = 1 / tracer.cast(is_equal.sum(-1), dtype)[..., None]
    return is_equal, share * xp.sign(rows) if options.function == "absmax" else share


class Reduce(Primitive):
    name, Options = "reduce", Options

    def bind(self, arrays: Arrays, options: Any) -> Any:
        return bind(function_named(options.function), **_keywords_of(options))

    def check(self, arrays: Arrays, options: Any) -> None:
        from_the_end = options._replace(axes=_reduced_axes(options, len(arrays[0].shape)))
        function_named(options.function)(stand_in(arrays[0], np.int8), **_keywords_of(from_the_end))

    def waits(self, tracer: Tracer, arrays: Arrays, options: Any) -> bool:
        return options.function in ("nanargmax", "nanargmin")

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        return tracer.call(
            self, arrays, options._replace(axes=_reduced_axes(options, arrays[0].ndim - 1))
        )

    def jvp(
        self, tracer: Tracer, arrays: Arrays, tangents: Arrays, results: Arrays, options: Any
    ) -> Arrays:
        if tracer.kind(results[0].dtype) == "i":
            return [None] * len(results)
        slices = _Slices(tracer, arrays[0].shape, options)
        rows, found = slices.rows_of(tangents[0]), []
        if options.function.endswith("_with_index"):
            return [
                tracer.take(rows, slices.positions(results[1]), -1).reshape(results[0].shape),
                None,
            ]
        for values in results:
            is_equal, share = _shares(
                tracer, slices.rows_of(arrays[0]), slices.column_of(values), options
            )
            terms = tracer.xp.where(is_equal, tracer.cast(rows, share.dtype) * share, 0)
            found.append(tracer.cast(terms.sum(-1), values.dtype).reshape(values.shape))
        return found

    def residuals(
        self, arrays: Arrays, varies: Sequence[bool], results: Arrays, options: Any
    ) -> Arrays:
        if "arg" in options.function:
            return ()
        return results[1:] if options.function.endswith("_with_index") else (*arrays, *results)

    def vjp(
        self,
        tracer: Tracer,
        x: ArraySpec,
        residuals: Arrays,
        varies: Sequence[bool],
        cotangents: Arrays,
        options: Any,
    ) -> Arrays:
        slices, terms = _Slices(tracer, x.shape, options), []
        if options.function.endswith("_with_index"):
            column, positions = slices.column_of(cotangents[0]), slices.positions(residuals[0])
            return [slices.from_rows(tracer.scatter(column, positions, -1, slices.shape))]
        for values, cotangent in zip(residuals[1:], cotangents, strict=True):
            if cotangent is not None:
                is_equal, share = _shares(
                    tracer, slices.rows_of(residuals[0]), slices.column_of(values), options
                )
                terms.append(
                    tracer.xp.where(
                        is_equal, tracer.cast(slices.column_of(cotangent), share.dtype) * share, 0
                    )
                )
        return [slices.from_rows(tracer.cast(sum(terms[1:], terms[0]), x.dtype))]


REDUCE = Reduce()
