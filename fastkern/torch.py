"""Differentiable Hadamard transforms for PyTorch, on the CPU and on CUDA. Needs PyTorch 2.4."""

from typing import Any

import torch
from torch import Tensor

import fastkern as fk

__all__ = ["fwht", "hadamard_transform", "ifwht"]

_ADJOINT_NORMS = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _new_result(x: Tensor, n: int | None, axis: int, dtype: torch.dtype) -> Tensor:
    shape = list(x.shape)
    if n is not None and n > 0 and -x.ndim <= axis < x.ndim:  # the kernel names what is wrong
        shape[axis] = n
    return x.new_empty(shape, dtype=dtype)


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
    dtype: torch.dtype,
) -> Tensor:
    options: dict[str, Any] = {
        "order": order,
        "scale": scale,
        "block": block,
        "dtype": dtype,
        "norm": norm,
    }
    options["signs"] = None if signs is None else signs.detach()
    options["matrix"] = matrix_name if matrix is None else matrix.detach().cpu().double().numpy()
    result = _new_result(x, n, axis, dtype)
    (fk.ifwht if inverse else fk.fwht)(x.detach(), n, axis, **options, out=result)
    return result


@_transform.register_fake
def _describe(x: Tensor, *arguments: Any) -> Tensor:
    _, _, _, _, n, axis, *_, dtype = arguments
    return _new_result(x, n, axis, dtype)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, signs, matrix, *ctx.options = inputs
    ctx.length, ctx.dtype = x.shape[ctx.options[3]], x.dtype
    ctx.save_for_backward(signs, matrix)


def _resized(x: Tensor, length: int, axis: int) -> Tensor:
    """Cut, or padded with zeros."""
    if x.shape[axis] >= length:
        return x.narrow(axis, 0, length)
    return torch.nn.functional.pad(x.movedim(axis, -1), (0, length - x.shape[axis])).movedim(
        -1, axis
    )


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The adjoint is the transform in the other direction, with the same factor."""
    matrix_name, inverse, _, axis, norm, order, scale, block, _ = ctx.options
    gradient = gradient if ctx.dtype.is_complex else gradient.real
    signs, matrix = ctx.saved_tensors
    adjoint = _transform(
        gradient,
        signs,
        matrix,
        matrix_name,
        not inverse,
        None,
        axis,
        _ADJOINT_NORMS[norm],
        order,
        scale,
        block,
        ctx.dtype,
    )
    return _resized(adjoint, ctx.length, axis), *[None] * 11


_transform.register_autograd(_backward, setup_context=_remember)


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
    signs = None if signs is None else torch.as_tensor(signs)
    matrix_name, matrix = (
        (matrix, None)
        if matrix is None or isinstance(matrix, str)
        else (None, torch.as_tensor(matrix))
    )
    if dtype is None:
        is_whole = norm in (("forward",) if inverse else (None, "backward")) and scale is None
        is_whole = is_whole and (signs is None or not signs.is_floating_point())
        dtype = (
            x.dtype
            if x.is_floating_point() or x.is_complex()
            else torch.int64
            if is_whole
            else torch.float64
        )
    if isinstance(scale, Tensor) and scale.requires_grad:
        raise ValueError("scale gets no gradient; multiply the result by it instead")
    factors = None
    if signs is not None and signs.requires_grad and torch.is_grad_enabled():
        # Signs that are being learnt are multiplied in by PyTorch, which knows their gradient.
        length = x.shape[axis] if n is None else n
        if signs.shape not in ((length,), (block,)):
            raise ValueError(f"signs must be as long as the axis or as block, not {signs.shape}")
        factors = (
            signs.to(x.device)
            .repeat(length // len(signs))
            .reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
        )
        x, signs = x if inverse else _resized(x, length, axis) * factors, None
    scale = None if scale is None else float(scale)
    result: Tensor = _transform(
        x, signs, matrix, matrix_name, inverse, n, axis, norm, order, scale, block, dtype
    )
    if inverse and factors is not None:
        result = (result * factors).to(dtype)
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
    """`fastkern.fwht`, with gradients for `x` and `signs`. The result is contiguous."""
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
    """`fastkern.ifwht`, with gradients for `x` and `signs`. The result is contiguous."""
    return _apply(True, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out)


def hadamard_transform(x: Tensor, scale: float = 1.0) -> Tensor:
    """Transform the last axis and multiply by `scale`, as fast-hadamard-transform's function does.

    A length that is no power of two is padded with zeros to the next one, and the result is cut
    back. That map is not orthogonal, and cannot be undone; `fwht` takes lengths such as 768 as
    they are.
    """
    length, padded = x.shape[-1], 1
    while padded < length:
        padded *= 2
    return fwht(x, padded, scale=scale)[..., :length].contiguous()
