"""Differentiable Hadamard transforms for PyTorch, on the CPU and on CUDA. Needs PyTorch 2.4."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

import fastkern as fk
from fastkern._driver.driver import bind
from fastkern._hadamard import matrices, rules
from fastkern._interop.containers import declared_shape, to_plain

__all__ = ["fwht", "hadamard_transform", "ifwht"]

_ADJOINT_NORMS = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class _Options(NamedTuple):
    """The operator's arguments after its three tensors."""

    matrix_name: str | None
    inverse: bool
    n: int | None
    axis: int
    norm: str | None
    order: str
    scale: float | None
    block: int | None
    dtype: torch.dtype | None


def _new_result(x: Tensor, signs: Tensor | None, options: _Options) -> Tensor:
    function = fk.ifwht if options.inverse else fk.fwht
    arguments = {"scale": options.scale, "signs": signs, "dtype": options.dtype}
    bound = bind(function, options.n, options.axis, options.norm, **arguments)
    (spec,) = bound.result_specs(x.ndim, x.dtype)
    return x.new_empty(spec.shape(x.shape), dtype=getattr(torch, spec.dtype.name))


@torch.library.custom_op("fastkern::transform", mutates_args=())
def _transform(
    x: Tensor,
    signs: Tensor | None,
    matrix: Tensor | None,
    matrix_name: str | None,
    inverse: bool,
    n: int | None,
    axis: int,
    norm: str | None,
    order: str,
    scale: float | None,
    block: int | None,
    dtype: torch.dtype | None,
) -> Tensor:
    function: Callable[..., Any] = fk.ifwht if inverse else fk.fwht
    layout: dict[str, Any] = {"order": order, "block": block, "matrix": matrix_name}
    if matrix is not None:
        matrices.check_shape(tuple(matrix.shape))
        layout["matrix"] = matrix.detach().cpu()
    if n is not None:  # Transforming an empty array checks the length before the allocation.
        function(np.empty((0, 1)), n, **layout)
    options = _Options(matrix_name, inverse, n, axis, norm, order, scale, block, dtype)
    result, signs = _new_result(x, signs, options), None if signs is None else signs.detach()
    function(x.detach(), n, axis, norm, scale=scale, signs=signs, dtype=dtype, out=result, **layout)
    return result


@_transform.register_fake
def _fake(x: Tensor, signs: Tensor | None, matrix: Tensor | None, *options: Any) -> Tensor:
    """PyTorch comes here whenever any argument is on the meta device."""
    for what, tensor in (("signs", signs), ("matrix", matrix)):
        if tensor is not None and tensor.is_meta and not x.is_meta:
            raise ValueError(f"x is on {x.device}, but {what} is on meta, and so has no values")
    return _new_result(x, signs, _Options(*options))


def _refuse_tangents(*arguments: Any) -> None:
    """The operator has no forward derivative, which PyTorch would take to be zero."""
    if forward_ad._current_level < 0:
        return
    functorch = torch._C._functorch
    unpack_dual: Callable[[Tensor], Any] = forward_ad.unpack_dual
    is_nested = len(functorch.get_interpreter_stack() or ()) > 1  # then a tangent can be hidden
    for tensor in (argument for argument in arguments if isinstance(argument, Tensor)):
        is_wrapped = functorch.is_functorch_wrapped_tensor(tensor)
        may_hide_tangent = (is_nested and is_wrapped) or functorch.is_batchedtensor(tensor)
        if may_hide_tangent or unpack_dual(tensor).tangent is not None:
            raise NotImplementedError(
                "fastkern.torch has no forward-mode derivative; use reverse mode, or transform "
                "the tangent yourself, since the transform is linear"
            )


def _run(x: Tensor, signs: Tensor | None, matrix: Tensor | None, options: _Options) -> Tensor:
    _refuse_tangents(x, signs, matrix)
    result: Tensor = _transform(x, signs, matrix, *options)
    return result


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, signs, matrix, *options = inputs
    ctx.options = _Options(*options)
    ctx.length, ctx.dtype = x.shape[ctx.options.axis], x.dtype
    ctx.save_for_backward(x if signs is not None and signs.requires_grad else None, signs, matrix)


def _resized(x: Tensor, length: int, axis: int) -> Tensor:
    """Return `x` cut, or padded with zeros, to the length."""
    if x.shape[axis] >= length:
        return x.narrow(axis, 0, length)
    return torch.nn.functional.pad(x.movedim(axis, -1), (0, length - x.shape[axis])).movedim(
        -1, axis
    )


def _signs_gradient(
    gradient: Tensor, x: Tensor, signs: Tensor, matrix: Tensor | None, options: _Options
) -> Tensor:
    """Each sign gets the products of what it multiplied and of that product's gradient."""
    axis, options = options.axis, options._replace(dtype=None)
    work = torch.promote_types(torch.promote_types(gradient.dtype, x.dtype), torch.float32)
    gradient, x = gradient.to(work), x.to(work)
    if options.inverse:
        x = _run(x, None, matrix, options)
    else:
        x = _resized(x, gradient.shape[axis], axis)
        gradient = _run(gradient, None, matrix, _adjoint(options, None))
    products = (gradient * x.conj()).real.movedim(axis, -1)
    return products.reshape(-1, len(signs)).sum(0).to(signs)


def _adjoint(options: _Options, dtype: torch.dtype | None) -> _Options:
    """The adjoint is the transform in the other direction, with the same factor."""
    return options._replace(
        inverse=not options.inverse, n=None, norm=_ADJOINT_NORMS[options.norm], dtype=dtype
    )


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x, signs, matrix = ctx.saved_tensors
    of_x = of_signs = None
    if ctx.needs_input_grad[0]:
        part = gradient if ctx.dtype.is_complex else gradient.real
        adjoint = _run(part, signs, matrix, _adjoint(ctx.options, ctx.dtype))
        of_x = _resized(adjoint, ctx.length, ctx.options.axis)
    if x is not None:
        of_signs = _signs_gradient(gradient, x, signs, matrix, ctx.options)
    return of_x, of_signs, None, *[None] * len(ctx.options)


_transform.register_autograd(_backward, setup_context=_setup_context)


def _as_tensor(value: Any, name: str, what: str) -> Tensor:
    """A copy, so that a later change to the value does not reach the backward pass."""
    if isinstance(value, Tensor):
        return value
    if torch.compiler.is_compiling():
        return torch.as_tensor(np.array(value))
    array = to_plain(value, name, what)
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))


def _check_shapes(x: Tensor, signs: Any, matrix: Any, options: _Options) -> None:
    """Refuse a wrong shape before a conversion allocates an array of that shape."""
    if not isinstance(matrix, Tensor | None):
        matrices.check_shape(declared_shape(matrix))
    if not isinstance(signs, Tensor | None):
        length = (
            x.shape[rules.axis_position(options.axis, x.ndim)] if options.n is None else options.n
        )
        rules.check_signs_shape(declared_shape(signs), length, options.block)


def _apply(
    inverse: bool,
    x: Tensor,
    n: int | None,
    axis: int,
    norm: str | None,
    order: str,
    scale: float | None,
    signs: Any,
    block: int | None,
    matrix: Any,
    dtype: torch.dtype | None,
    out: Tensor | None,
) -> Tensor:
    name = "ifwht" if inverse else "fwht"
    if isinstance(scale, Tensor) and scale.requires_grad:
        raise ValueError("scale gets no gradient; multiply the result by it instead")
    if isinstance(matrix, Tensor) and matrix.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "matrix gets no gradient, as its entries are 1 and -1; pass matrix.detach()"
        )
    if out is not None and out.device != x.device and "meta" in (out.device.type, x.device.type):
        raise ValueError(f"x is on {x.device}, but out is on {out.device}")
    _refuse_tangents(scale)
    matrix_name, matrix = (matrix, None) if isinstance(matrix, str) else (None, matrix)
    scale = None if scale is None else float(scale)
    options = _Options(matrix_name, inverse, n, axis, norm, order, scale, block, dtype)
    if not torch.compiler.is_compiling():
        _check_shapes(x, signs, matrix, options)
    signs = None if signs is None else _as_tensor(signs, name, "signs")
    matrix = None if matrix is None else _as_tensor(matrix, name, "matrix")
    result = _run(x, signs, matrix, options)
    if out is None:
        return result
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise ValueError(f"out needs shape {tuple(result.shape)} and dtype {result.dtype}")
    return out.copy_(result)


def fwht(
    x: Tensor,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    order: str = "natural",
    scale: float | None = None,
    signs: Any = None,
    block: int | None = None,
    matrix: Any = None,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Compute `fastkern.fwht` of a tensor, with gradients for `x` and `signs`.

    Parameters
    ----------
    x : Tensor
        The input, on the CPU or on a CUDA GPU.
    n : int, optional
        The length of the transform. The axis is first cut, or padded with zeros, to this length.
    axis : int, optional
        The axis to transform. The default is the last.
    norm : {None, "backward", "ortho", "forward"}, optional
        The scaling, as in `torch.fft`.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the coefficients are arranged.
    scale : float, optional
        A factor that multiplies the result, in addition to `norm`. It gets no gradient.
    signs : Tensor or array_like, optional
        A real vector, as long as the axis or as `block`, that multiplies the input.
    block : int, optional
        If given, each run of this many items along the axis is transformed separately.
    matrix : None, "quarot", "kronecker", Tensor or array_like, optional
        The base matrix for a length that is no power of two. It gets no gradient.
    dtype : torch.dtype, optional
        The result's dtype.
    out : Tensor, optional
        A tensor of the result's shape and dtype, into which the result is copied.

    Returns
    -------
    Tensor
        A new contiguous tensor, or `out` if that was given.

    See Also
    --------
    ifwht : The inverse transform.
    fastkern.fwht : Describes each argument in full.

    Examples
    --------
    >>> import torch, fastkern.torch
    >>> x = torch.tensor([5.0, 3.0], requires_grad=True)
    >>> y = fastkern.torch.fwht(x)
    >>> y.tolist()
    [8.0, 2.0]
    >>> y[1].backward()
    >>> x.grad
    tensor([ 1., -1.])
    """
    return _apply(False, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


def ifwht(
    x: Tensor,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    order: str = "natural",
    scale: float | None = None,
    signs: Any = None,
    block: int | None = None,
    matrix: Any = None,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Compute `fastkern.ifwht` of a tensor, with gradients for `x` and `signs`.

    Parameters
    ----------
    x : Tensor
        The input, on the CPU or on a CUDA GPU.
    n : int, optional
        The length of the transform. The axis is first cut, or padded with zeros, to this length.
    axis : int, optional
        The axis to transform. The default is the last.
    norm : {None, "backward", "ortho", "forward"}, optional
        The scaling, as in `torch.fft`.
    order : {"natural", "hadamard", "sequency", "dyadic"}, optional
        How the coefficients are arranged.
    scale : float, optional
        A factor that multiplies the result, in addition to `norm`. It gets no gradient.
    signs : Tensor or array_like, optional
        A real vector, as long as the axis or as `block`, that multiplies the result.
    block : int, optional
        If given, each run of this many items along the axis is transformed separately.
    matrix : None, "quarot", "kronecker", Tensor or array_like, optional
        The base matrix for a length that is no power of two. It gets no gradient.
    dtype : torch.dtype, optional
        The result's dtype.
    out : Tensor, optional
        A tensor of the result's shape and dtype, into which the result is copied.

    Returns
    -------
    Tensor
        A new contiguous tensor, or `out` if that was given.

    See Also
    --------
    fwht : The forward transform.
    fastkern.ifwht : Describes each argument in full.

    Examples
    --------
    >>> import torch, fastkern.torch
    >>> fastkern.torch.ifwht(torch.tensor([8.0, 2.0]))
    tensor([5., 3.])
    """
    return _apply(True, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


def hadamard_transform(x: Tensor, scale: float = 1.0) -> Tensor:
    """Transform the last axis and multiply by `scale`, as fast-hadamard-transform's function does.

    A length that is no power of two is padded with zeros to the next one, and the result is cut
    back. That map is not orthogonal, and cannot be undone; `fwht` takes lengths such as 768 as
    they are.

    Parameters
    ----------
    x : Tensor
        The input, on the CPU or on a CUDA GPU.
    scale : float, optional
        A factor that multiplies the result.

    Returns
    -------
    Tensor
        A new contiguous tensor with the shape of `x`.

    See Also
    --------
    fwht : The transform with all of its options.

    Examples
    --------
    >>> import torch, fastkern.torch
    >>> fastkern.torch.hadamard_transform(torch.tensor([5.0, 3.0]), scale=0.5)
    tensor([4., 1.])
    """
    length, padded = x.shape[-1], 1
    while padded < length:
        padded *= 2
    result = fwht(x, padded, scale=scale)
    if padded == length:
        return result
    # A view of one row would keep the cut items in its storage, which torch.save writes whole.
    return result[..., :length].clone(memory_format=torch.contiguous_format)
