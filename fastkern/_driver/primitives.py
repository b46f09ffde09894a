"""Operations as PyTorch and JAX see them while they differentiate, map or compile a program.

A Primitive states an operation's rules once, for both frameworks. A Tracer gives those rules the
few array functions that they need, and records calls in its framework.

`torch.compile` follows everything that leads up to `Tracer.call`, and cannot enter compiled code.
That part therefore only sorts the arguments into arrays and options. The public function checks
them, first without data and then when the call runs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

# None stands for an operand that is absent, or for a derivative that is zero.
Arrays = Sequence[Any]
PRIMITIVES: list[Primitive] = []


class ArraySpec(NamedTuple):
    """An array without its data. The dtype is a framework's or fastkern's."""

    shape: tuple[Any, ...]
    dtype: Any


class Record(NamedTuple):
    """A class that holds arrays. `flatten` returns those and a tuple of everything else, whose
    first item has the arrays' names, with spaces between them."""

    kind: type
    flatten: Callable[[Any], tuple[list[Any], tuple[Any, ...]]]
    unflatten: Callable[[tuple[Any, ...], Arrays], Any]


class Tracer:
    """`xp` is the framework's namespace. The rules use only functions that both spell alike."""

    xp: Any

    def call(self, primitive: Primitive, arrays: Arrays, options: Any) -> Arrays:
        """Returns the list of results."""
        raise NotImplementedError

    def loop(self, step: Callable[[Arrays], Arrays], arrays: Arrays) -> Arrays:
        """Stacks the results of `step` for each position along the arrays' first axis."""
        raise NotImplementedError

    def is_array(self, value: Any) -> bool:
        raise NotImplementedError

    def is_symbolic(self, value: Any) -> bool:
        """Whether the value stands for a number that is not known yet."""
        return False

    def can_check(self, array: Any) -> bool:
        """Whether compiled code may now be called with this array's shape."""
        return True

    def fixed_length(self, length: Any) -> int | None:
        """Returns None if the length may differ between the runs of a traced program."""
        return length if type(length) is int else None

    def as_array(self, value: Any, name: str, what: str) -> Any:
        """Later changes to a value of another type do not reach the result."""
        raise NotImplementedError

    def as_dtype(self, value: Any) -> Any:
        raise NotImplementedError

    def kept_dtype(self, dtype: Any) -> Any:
        """What a result of this dtype becomes. JAX narrows 64 bits by default."""
        return dtype

    def kind(self, dtype: Any) -> str:
        """Returns "f" for floats, "c" for complex numbers, and "i" for the other dtypes."""
        raise NotImplementedError

    def cast(self, array: Any, dtype: Any, beside: Any = None) -> Any:
        """A real dtype gets the real parts. The result is on the device of `beside`, if given."""
        raise NotImplementedError

    def copy(self, array: Any) -> Any:
        """The same values, which a later write to `array` does not change."""
        return array

    def constant(self, array: Any) -> Any:
        """The same values, through which no derivative flows."""
        raise NotImplementedError

    def moveaxis(self, array: Any, source: Any, destination: Any) -> Any:
        return self.xp.moveaxis(array, source, destination)

    def padded(self, array: Any, count: Any) -> Any:
        """Appends zeros along the last axis."""
        raise NotImplementedError

    def take(self, array: Any, indices: Any, axis: int) -> Any:
        """This is NumPy's take_along_axis."""
        raise NotImplementedError

    def scatter(self, values: Any, indices: Any, axis: int, shape: Sequence[Any]) -> Any:
        """The adjoint of `take` from an array of this shape. Only `Primitive.vjp` uses it."""
        raise NotImplementedError

    # ---- Sorting arguments ----

    def integer(self, value: Any) -> Any:
        is_ready = value is None or type(value) is int or self.is_symbolic(value)
        return value if is_ready else operator.index(value)

    def integers(self, values: Any) -> Any:
        return None if values is None else tuple([self.integer(value) for value in values])

    def array_or_number(self, value: Any, name: str, what: str) -> tuple[Any, Any]:
        """Returns the value as an operand and as an option, of which one is None."""
        if value is None or self.is_symbolic(value):
            return None, value
        if isinstance(value, (int, float)):
            return None, float(value)
        return self.as_array(value, name, what), None


class Primitive:
    """A subclass describes the calls of one operation, and has one instance.

    `operands` names the arrays of a call, of which the first is the input. `host_operands` are
    those that the kernels read on the host. `Options` is a named tuple of everything else.
    """

    name: ClassVar[str]
    operands: ClassVar[tuple[str, ...]] = ("x",)
    host_operands: ClassVar[tuple[str, ...]] = ()
    Options: ClassVar[Any]
    record: ClassVar[Record | None] = None

    def __init__(self) -> None:
        PRIMITIVES.append(self)

    def bind(self, arrays: Arrays, options: Any) -> Any:
        """Returns the BoundOp of the public function. The arrays may be ArraySpecs."""
        raise NotImplementedError

    def input_of(self, arrays: Arrays, options: Any) -> Any:
        """Returns the public function's first argument."""
        return arrays[0]

    def specs(self, arrays: Arrays, options: Any) -> list[ArraySpec]:
        """Returns the results for these ArraySpecs, whose lengths may be symbolic."""
        shape, dtype = arrays[0]
        found = self.bind(arrays, options).result_specs(len(shape), dtype)
        return [ArraySpec(spec.shape(shape), spec.dtype) for spec in found]

    def check(self, arrays: Arrays, options: Any) -> None:
        """Raises the errors that depend on the lengths of these ArraySpecs, which are known."""

    def order(self, options: Any) -> str:
        """The order of the results in memory, as one of NumPy's letters."""
        return "C"

    def waits(self, tracer: Tracer, arrays: Arrays, options: Any) -> bool:
        """Whether the call may have to read a value from the GPU to check it."""
        return False

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        """Maps the call over the first axis of the mapped arrays, which include the input. Returns
        None if one call cannot do that."""
        raise NotImplementedError

    def jvp(
        self, tracer: Tracer, arrays: Arrays, tangents: Arrays, results: Arrays, options: Any
    ) -> Arrays:
        """Returns the tangent of each result. JAX derives its reverse mode from this."""
        raise NotImplementedError

    def residuals(
        self, arrays: Arrays, varies: Sequence[bool], results: Arrays, options: Any
    ) -> Arrays:
        """Returns the arrays that `vjp` needs. `varies` tells which operands get a gradient."""
        return ()

    def vjp(
        self,
        tracer: Tracer,
        x: ArraySpec,
        residuals: Arrays,
        varies: Sequence[bool],
        cotangents: Arrays,
        options: Any,
    ) -> Arrays:
        """Returns the gradient of each operand."""
        raise NotImplementedError


def stand_in(spec: ArraySpec, dtype: Any = np.float32) -> Any:
    """For `Primitive.check`: no arrays of this shape, stacked along a new first axis."""
    return np.empty((0, *spec.shape), dtype)


def specs_of(arrays: Arrays) -> tuple[ArraySpec | None, ...]:
    return tuple([None if a is None else ArraySpec(tuple(a.shape), a.dtype) for a in arrays])


@lru_cache(maxsize=256)
def _checked_specs(primitive: Primitive, arrays: Arrays, options: Any) -> list[ArraySpec]:
    results = primitive.specs(arrays, options)
    primitive.check(arrays, options)
    return results


def result_specs(
    primitive: Primitive, tracer: Tracer, arrays: Arrays, options: Any
) -> list[ArraySpec]:
    """Checks a call as far as its lengths are known, and returns its results' shapes and dtypes."""
    specs = specs_of(arrays)
    numbers = [extent for spec in specs if spec for extent in spec.shape]
    numbers += [n for option in options for n in (option if type(option) is tuple else [option])]
    if any(map(tracer.is_symbolic, numbers)):
        return primitive.specs(specs, options)
    return _checked_specs(primitive, specs, options)


def run(primitive: Primitive, arrays: Arrays, options: Any, results: Arrays) -> None:
    """Runs the kernels, which write into `results`."""
    primitive.bind(arrays, options).run_into(primitive.input_of(arrays, options), results)


def map_call(
    primitive: Primitive, tracer: Tracer, arrays: Arrays, axes: Sequence[int | None], options: Any
) -> tuple[list[Any], list[int | None]]:
    """The rule for vmap. Each array is mapped over its axis in `axes`, unless that is None. Returns
    the results, and the same for those."""
    xp = tracer.xp
    arrays = [
        a if axis is None else tracer.moveaxis(a, axis, 0)
        for a, axis in zip(arrays, axes, strict=True)
    ]
    is_mapped = [axis is not None for axis in axes]
    size = arrays[is_mapped.index(True)].shape[0]
    if not is_mapped[0]:
        arrays[0], is_mapped[0] = xp.broadcast_to(arrays[0], (size, *arrays[0].shape)), True
    # The errors have to speak of the axes of one example.
    examples = [
        ArraySpec(a.shape[1:], a.dtype) if mapped else a
        for a, mapped in zip(arrays, is_mapped, strict=True)
    ]
    specs = result_specs(primitive, tracer, examples, options)

    def step(parts: Arrays) -> Arrays:
        remaining = iter(parts)
        one = [
            next(remaining) if mapped else a for a, mapped in zip(arrays, is_mapped, strict=True)
        ]
        return tracer.call(primitive, one, options)

    results = primitive.batch(tracer, arrays, is_mapped, options)
    if results is None:
        results = tracer.loop(
            step, [a for a, mapped in zip(arrays, is_mapped, strict=True) if mapped]
        )
    return list(results), [
        0 if r.ndim > len(spec.shape) else None for r, spec in zip(results, specs, strict=True)
    ]
