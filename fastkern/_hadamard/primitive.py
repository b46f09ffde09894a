"""The Hadamard transforms under PyTorch's and JAX's transformations.

A transform is linear in each of its input, its signs, its matrix and its scale.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastkern._driver.driver import bind, function_named
from fastkern._driver.primitives import Arrays, ArraySpec, Primitive, Tracer, stand_in
from fastkern._hadamard import matrices, rules
from fastkern._interop.containers import declared_shape

_ADJOINT_NAMES = {"fwht": "ifwht", "ifwht": "fwht", "fwhtn": "ifwhtn", "ifwhtn": "fwhtn"}
_ADJOINT_NORMS = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class Options(NamedTuple):
    """`lengths` and `axes` are those of fwhtn. For fwht, they have one item."""

    function: str
    lengths: tuple[int, ...] | None
    axes: tuple[int, ...] | None
    norm: str | None
    order: str
    fixed_scale: float | None
    block: int | None
    matrix_name: str | None
    dtype: Any


def rotation_operands(
    tracer: Tracer, name: str, x: Any, length: Any, block: Any, signs: Any, matrix: Any
) -> tuple[Any, Any, str | None]:
    """Returns the signs, the matrix and the matrix's name. `length` gives the length of the axis. A
    wrong shape is refused before a conversion allocates an array of that shape."""
    matrix_name, matrix = (matrix, None) if isinstance(matrix, str) else (None, matrix)
    if tracer.can_check(x):
        if matrix is not None and not tracer.is_array(matrix):
            matrices.check_shape(declared_shape(matrix))
        if signs is not None and not tracer.is_array(signs):
            rules.check_signs_shape(declared_shape(signs), length(), block)
    return (
        tracer.as_array(signs, name, "signs"),
        tracer.as_array(matrix, name, "matrix"),
        matrix_name,
    )


def transform(
    tracer: Tracer,
    name: str,
    x: Any,
    n: Any,
    axis: Any,
    norm: Any,
    order: Any,
    scale: Any,
    signs: Any,
    block: Any,
    matrix: Any,
    dtype: Any,
) -> Any:
    """Takes the arguments of fwht and ifwht."""
    x, n, axis, block = (
        tracer.as_array(x, name, "x"),
        tracer.integer(n),
        tracer.integer(axis),
        tracer.integer(block),
    )
    signs, matrix, matrix_name = rotation_operands(
        tracer,
        name,
        x,
        lambda: x.shape[rules.axis_position(axis, x.ndim)] if n is None else n,
        block,
        signs,
        matrix,
    )
    scale, fixed_scale = tracer.array_or_number(scale, name, "scale")
    lengths = None if n is None else (n,)
    options = Options(
        name, lengths, (axis,), norm, order, fixed_scale, block, matrix_name, tracer.as_dtype(dtype)
    )
    return tracer.call(TRANSFORM, (x, signs, matrix, scale), options)[0]


def transform_axes(
    tracer: Tracer,
    name: str,
    x: Any,
    s: Any,
    axes: Any,
    norm: Any,
    order: Any,
    matrix: Any,
    dtype: Any,
) -> Any:
    """Takes the arguments of fwhtn and ifwhtn."""
    if not (matrix is None or isinstance(matrix, str)):
        function_named(name)(np.empty(0), axes=(), matrix=matrix)  # This raises the error.
    lengths = None if s is None else tracer.integers([-1 if n is None else n for n in s])
    options = Options(
        name,
        lengths,
        tracer.integers(axes),
        norm,
        order,
        None,
        None,
        matrix,
        tracer.as_dtype(dtype),
    )
    return tracer.call(TRANSFORM, (tracer.as_array(x, name, "x"), None, None, None), options)[0]


def check_rotation(
    signs: ArraySpec | None, matrix: ArraySpec | None, options: Options, shape: tuple[int, ...]
) -> None:
    """Transforms no arrays of this shape. Of a matrix, only the shape can be checked."""
    options = _from_the_end(options, len(shape))._replace(dtype=None)
    if matrix is not None:
        matrices.check_shape(matrix.shape)
        options = options._replace(block=1, order="natural")
    ones = None if signs is None or matrix is not None else np.broadcast_to(np.int8(1), signs.shape)
    function, arguments, keywords = _arguments_of((None, ones, None, None), options)
    function(stand_in(ArraySpec(shape, None)), *arguments, **keywords)


def _arguments_of(arrays: Arrays, options: Options) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    _, signs, matrix, scale = arrays
    function, lengths, axes = function_named(options.function), options.lengths, options.axes
    keywords = {
        "order": options.order,
        "dtype": options.dtype,
        "matrix": options.matrix_name if matrix is None else matrix,
    }
    if options.function.endswith("n"):
        return function, (lengths, axes, options.norm), keywords
    keywords |= {
        "signs": signs,
        "block": options.block,
        "scale": options.fixed_scale if scale is None else scale,
    }
    return function, (lengths and lengths[0], axes and axes[0], options.norm), keywords


def _from_the_end(options: Options, ndim: int) -> Options:
    """The same call with negative axes, which stay right when an axis is put in front."""
    pairs = rules.axes_and_lengths(options.lengths, options.axes, ndim)
    return options._replace(
        axes=tuple([rules.axis_position(axis, ndim) - ndim for axis, _ in pairs])
    )


def _adjoint(options: Options, dtype: Any = None) -> Options:
    """The adjoint is the transform in the other direction, with the same factor."""
    return options._replace(
        function=_ADJOINT_NAMES[options.function],
        lengths=None,
        norm=_ADJOINT_NORMS[options.norm],
        dtype=dtype,
    )


def _as_rows(tracer: Tracer, x: Any, axis: int, length: Any) -> Any:
    """Moves the axis to the end, and cuts it, or pads it with zeros, to the length."""
    rows = tracer.moveaxis(x, axis, -1)
    return (
        rows[..., :length]
        if rows.shape[-1] >= length
        else tracer.padded(rows, length - rows.shape[-1])
    )


def _in_groups(rows: Any, *lengths: Any) -> Any:
    """Splits the last axis. The new axis that comes before `lengths` takes the rest."""
    rest = rows.shape[-1]
    for length in lengths:
        rest = rest // length
    return rows.reshape(*rows.shape[:-1], rest, *lengths)


class _Rows:
    """A one-axis transform as the rows that its signs, matrix and scale act on, in a dtype that is
    wide enough for their derivatives. `model` has the result's shape and dtype."""

    def __init__(self, tracer: Tracer, arrays: Arrays, model: Any, options: Options) -> None:
        x, self.signs, self.matrix, self.scale = arrays
        self.tracer, self.is_inverse = tracer, options.function == "ifwht"
        (self.axis,) = options.axes or ()
        self.dtype = model.dtype if model.dtype.itemsize >= 4 else tracer.xp.float32
        self.options = options._replace(lengths=None, axes=(-1,), dtype=None)
        self.x = self.rows_of(x, model.shape[self.axis])

    def rows_of(self, array: Any, length: Any) -> Any:
        return _as_rows(self.tracer, self.tracer.cast(array, self.dtype), self.axis, length)

    def run(
        self, rows: Any, signs: Any, matrix: Any, scale: Any, options: Options | None = None
    ) -> Any:
        return self.tracer.call(TRANSFORM, (rows, signs, matrix, scale), options or self.options)[0]

    def converted(self, operand: Any) -> Any:
        return self.tracer.cast(operand, self.dtype, self.x)

    def times(self, rows: Any, signs: Any) -> Any:
        if signs is None:
            return rows
        return (_in_groups(rows, signs.shape[0]) * self.converted(signs)).reshape(rows.shape)

    def before_matrix(self) -> Any:
        """The scaled butterflies. The axis before the last is the one that the matrix mixes."""
        length, order = self.options.block or self.x.shape[-1], self.matrix.shape[0]
        unscaled = self.options._replace(function="fwht", norm=None, block=length // order)
        rows = self.x if self.is_inverse else self.times(self.x, self.signs)
        factor = length ** (-rules.norm_exponent_x2(self.options.norm, self.is_inverse) / 2)
        return (
            _in_groups(self.run(rows, None, None, self.scale, unscaled), order, length // order)
            * factor
        )

    def tangents(self, of_signs: Any, of_matrix: Any, of_scale: Any) -> list[Any]:
        terms = []
        if of_signs is not None and self.is_inverse:
            terms.append(self.times(self.run(self.x, None, self.matrix, self.scale), of_signs))
        elif of_signs is not None:
            terms.append(self.run(self.times(self.x, of_signs), None, self.matrix, self.scale))
        if of_matrix is not None:
            mixed = (
                self.converted(of_matrix.T if self.is_inverse else of_matrix) @ self.before_matrix()
            )
            terms.append(
                self.times(mixed.reshape(self.x.shape), self.signs if self.is_inverse else None)
            )
        if of_scale is not None:
            terms.append(
                self.run(self.x, self.signs, self.matrix, None)
                * self.converted(of_scale).reshape(())
            )
        return [self.tracer.moveaxis(term, -1, self.axis) for term in terms]

    def gradients(self, cotangent: Any, varies: Sequence[bool]) -> list[Any]:
        """Each entry gets the products of what it multiplied and of that product's gradient."""
        rows, found = self.rows_of(cotangent, self.x.shape[-1]), [None] * 3
        if varies[0]:
            if self.is_inverse:
                products = rows * self.run(self.x, None, self.matrix, self.scale).conj()
            else:
                products = (
                    self.run(rows, None, self.matrix, self.scale, _adjoint(self.options))
                    * self.x.conj()
                )
            found[0] = products.reshape(-1, self.signs.shape[0]).sum(0)
        if varies[1]:
            before = self.before_matrix().conj()
            after = self.times(rows, self.signs if self.is_inverse else None).reshape(before.shape)
            left, right = (
                a.reshape(-1, *before.shape[-2:])
                for a in ((before, after) if self.is_inverse else (after, before))
            )
            found[1] = self.tracer.xp.einsum("bik,bjk->ij", left, right)
        if varies[2]:
            found[2] = (
                (rows * self.run(self.x, self.signs, self.matrix, None).conj())
                .sum()
                .reshape(self.scale.shape)
            )
        operands = (self.signs, self.matrix, self.scale)
        return [
            g if g is None else self.tracer.cast(g, a.dtype, a)
            for g, a in zip(found, operands, strict=True)
        ]


class Transform(Primitive):
    name, Options = "transform", Options
    operands, host_operands = ("x", "signs", "matrix", "scale"), ("matrix", "scale")

    def bind(self, arrays: Arrays, options: Any) -> Any:
        function, arguments, keywords = _arguments_of(arrays, options)
        return bind(function, *arguments, **keywords)

    def check(self, arrays: Arrays, options: Any) -> None:
        check_rotation(arrays[1], arrays[2], options, arrays[0].shape)

    def waits(self, tracer: Tracer, arrays: Arrays, options: Any) -> bool:
        """Only an integer result can be refused for its values."""
        return tracer.kind(arrays[0].dtype if options.dtype is None else options.dtype) == "i"

    def batch(
        self, tracer: Tracer, arrays: Arrays, is_mapped: Sequence[bool], options: Any
    ) -> Arrays | None:
        x, signs, matrix, scale = arrays
        options = _from_the_end(options, x.ndim - 1)
        if not any(is_mapped[1:]):
            return tracer.call(self, arrays, options)
        if any(is_mapped[2:]) or x.shape[0] == 0:
            return None
        # With signs of their own, the examples become the blocks of one long axis.
        xp, (axis,) = tracer.xp, options.axes
        length = options.lengths[0] if options.lengths else x.shape[axis]
        rows = tracer.moveaxis(_as_rows(tracer, x, axis, length), 0, -2)
        signs = xp.tile(signs, (1, length // signs.shape[1])).reshape(-1)
        joined = options._replace(lengths=None, axes=(-1,), block=options.block or length)
        (result,) = tracer.call(
            self, (rows.reshape(*rows.shape[:-2], signs.shape[0]), signs, matrix, scale), joined
        )
        return [tracer.moveaxis(tracer.moveaxis(result.reshape(rows.shape), -2, 0), -1, axis)]

    def jvp(
        self, tracer: Tracer, arrays: Arrays, tangents: Arrays, results: Arrays, options: Any
    ) -> Arrays:
        terms: list[Any] = []
        if tangents[0] is not None:
            terms += tracer.call(self, (tangents[0], *arrays[1:]), options)
        if any(tangent is not None for tangent in tangents[1:]):
            terms += _Rows(tracer, arrays, results[0], options).tangents(*tangents[1:])
        return [tracer.cast(sum(terms[1:], terms[0]), results[0].dtype)]

    def residuals(
        self, arrays: Arrays, varies: Sequence[bool], results: Arrays, options: Any
    ) -> Arrays:
        return (arrays[0] if any(varies[1:]) else None, *arrays[1:])

    def vjp(
        self,
        tracer: Tracer,
        x: ArraySpec,
        residuals: Arrays,
        varies: Sequence[bool],
        cotangents: Arrays,
        options: Any,
    ) -> Arrays:
        (cotangent,), of_x = cotangents, None
        options = _from_the_end(options, len(x.shape))
        if varies[0]:
            part = cotangent if tracer.kind(x.dtype) == "c" else cotangent.real
            adjoint = _adjoint(options, x.dtype if x.dtype.itemsize > 1 else None)
            (of_x,) = tracer.call(self, (part, *residuals[1:]), adjoint)
            for axis in options.axes if options.lengths else ():
                of_x = tracer.moveaxis(_as_rows(tracer, of_x, axis, x.shape[axis]), -1, axis)
            of_x = tracer.cast(of_x, x.dtype)
        if not any(varies[1:]):
            return [of_x, None, None, None]
        return [
            of_x,
            *_Rows(tracer, residuals, cotangent, options).gradients(cotangent, varies[1:]),
        ]


TRANSFORM = Transform()
