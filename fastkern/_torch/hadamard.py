"""The Hadamard transforms of fastkern.torch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

import fastkern as fk
from fastkern._driver.torch_tracer import TRACER
from fastkern._hadamard import primitive
from fastkern._torch.calls import either, into, is_plain_argument, record_whole, runs_directly


def _transform(
    name: str,
    plain: Callable[..., Any],
    x: Tensor,
    n: Any,
    axis: Any,
    norm: Any,
    order: Any,
    scale: Any,
    signs: Any,
    block: Any,
    matrix: Any,
    dtype: Any,
    out: Any,
    dim: Any,
) -> Tensor:
    if dim is not None:
        axis = either("axis", axis, -1, "dim", dim)
    if (
        runs_directly(x)
        and x.layout is torch.strided
        and x.is_contiguous()
        and (
            signs is None
            or not isinstance(signs, Tensor)
            or (runs_directly(signs) and (x.is_cuda or signs.is_cpu))
        )
        and (matrix is None or is_plain_argument(matrix))
        and (scale is None or is_plain_argument(scale))
    ):
        result = plain(
            x,
            n,
            axis,
            norm,
            order=order,
            scale=scale,
            signs=signs,
            block=block,
            matrix=matrix,
            dtype=dtype,
        )
    else:
        result = primitive.transform(
            TRACER, name, x, n, axis, norm, order, scale, signs, block, matrix, dtype
        )
    written: Tensor = result if out is None else into(out, result)
    return written


def _transform_axes(
    name: str,
    plain: Callable[..., Any],
    x: Tensor,
    s: Any,
    axes: Any,
    norm: Any,
    order: Any,
    matrix: Any,
    dtype: Any,
    out: Any,
    dim: Any,
) -> Tensor:
    axes = either("axes", axes, None, "dim", dim)
    if runs_directly(x) and x.layout is torch.strided and x.is_contiguous():
        result = plain(x, s, axes, norm, order=order, matrix=matrix, dtype=dtype)
    else:
        result = primitive.transform_axes(TRACER, name, x, s, axes, norm, order, matrix, dtype)
    written: Tensor = result if out is None else into(out, result)
    return written


def fwht(
    x: Tensor,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    order: str = "natural",
    scale: float | Tensor | None = None,
    signs: Any = None,
    block: int | None = None,
    matrix: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    dim: int | None = None,
) -> Tensor:
    """Compute `fastkern.fwht` of a tensor, with derivatives for every tensor argument.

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
    scale : float or Tensor, optional
        A factor that multiplies the result, in addition to `norm`.
    signs : Tensor or array_like, optional
        A real vector, as long as the axis or as `block`, that multiplies the input.
    block : int, optional
        If given, each run of this many items along the axis is transformed separately.
    matrix : None, "quarot", "kronecker", Tensor or array_like, optional
        The base matrix for a length that is no power of two.
    dtype : torch.dtype, optional
        The result's dtype.
    out : Tensor, optional
        A tensor of the result's shape and dtype, into which the result is copied.
    dim : int, optional
        Another name for `axis`.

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
    return _transform(
        "fwht", fk.fwht, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out, dim
    )


def ifwht(
    x: Tensor,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    order: str = "natural",
    scale: float | Tensor | None = None,
    signs: Any = None,
    block: int | None = None,
    matrix: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    dim: int | None = None,
) -> Tensor:
    """Compute `fastkern.ifwht` of a tensor, with derivatives for every tensor argument.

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
    scale : float or Tensor, optional
        A factor that multiplies the result, in addition to `norm`.
    signs : Tensor or array_like, optional
        A real vector, as long as the axis or as `block`, that multiplies the result.
    block : int, optional
        If given, each run of this many items along the axis is transformed separately.
    matrix : None, "quarot", "kronecker", Tensor or array_like, optional
        The base matrix for a length that is no power of two.
    dtype : torch.dtype, optional
        The result's dtype.
    out : Tensor, optional
        A tensor of the result's shape and dtype, into which the result is copied.
    dim : int, optional
        Another name for `axis`.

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
    return _transform(
        "ifwht", fk.ifwht, x, n, axis, norm, order, scale, signs, block, matrix, dtype, out, dim
    )


def fwhtn(
    x: Tensor,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    order: str = "natural",
    matrix: str | None = None,
    dtype: Any = None,
    out: Tensor | None = None,
    dim: Sequence[int] | None = None,
) -> Tensor:
    """Compute `fastkern.fwhtn` of a tensor, with derivatives. `dim` is another name for `axes`."""
    return _transform_axes("fwhtn", fk.fwhtn, x, s, axes, norm, order, matrix, dtype, out, dim)


def ifwhtn(
    x: Tensor,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    order: str = "natural",
    matrix: str | None = None,
    dtype: Any = None,
    out: Tensor | None = None,
    dim: Sequence[int] | None = None,
) -> Tensor:
    """Compute `fastkern.ifwhtn` of a tensor, with derivatives. `dim` is another name for `axes`."""
    return _transform_axes("ifwhtn", fk.ifwhtn, x, s, axes, norm, order, matrix, dtype, out, dim)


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
    if isinstance(x, Proxy):  # torch.fx knows no lengths, so it records this function as a whole.
        return record_whole(x, hadamard_transform, x, scale)
    length, padded = x.shape[-1], 1
    while padded < length:
        padded *= 2
    result = fwht(x, padded, scale=scale)
    if padded == length:
        return result
    # A view of one row would keep the cut items in its storage, which torch.save writes whole.
    return result[..., :length].clone(memory_format=torch.contiguous_format)
