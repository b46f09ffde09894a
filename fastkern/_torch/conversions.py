"""The casts and the quantisation of fastkern.torch."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

import fastkern as fk
from fastkern._copy.primitive import cast
from fastkern._driver.torch_tracer import TRACER
from fastkern._quantize import primitive
from fastkern._quantize.quantized import Quantized
from fastkern._torch.calls import into, is_plain_argument, record_whole, runs_directly


def astype(
    x: Tensor,
    dtype: Any,
    /,
    *,
    copy: bool = True,
    device: Any = None,
    order: Any = "K",
    saturate: bool = False,
) -> Tensor:
    """Compute `fastkern.astype` of a tensor, with derivatives from one float to another."""
    result: Tensor = (
        fk.astype(x, dtype, copy=copy, device=device, order=order, saturate=saturate)
        if runs_directly(x)
        else cast(
            TRACER, "astype", x, float if dtype is None else dtype, order, saturate, copy, device
        )
    )
    return result


def _is_plain_operand(value: Any) -> bool:
    return not isinstance(value, Tensor) or runs_directly(value)


def quantize(
    x: Tensor,
    format: Any,
    *,
    block: int | None = None,
    rotate: int | None = None,
    signs: Any = None,
    matrix: Any = None,
    scale_rule: Any = "rceil",
    global_scale: Any = None,
    swizzle: bool = False,
) -> Quantized[Tensor]:
    """Compute `fastkern.quantize` of a tensor. No part of the result has a derivative."""
    if (
        runs_directly(x)
        and (signs is None or _is_plain_operand(signs))
        and (global_scale is None or _is_plain_operand(global_scale))
        and (matrix is None or is_plain_argument(matrix))
    ):
        return fk.quantize(
            x,
            format,
            block=block,
            rotate=rotate,
            signs=signs,
            matrix=matrix,
            scale_rule=scale_rule,
            global_scale=global_scale,
            swizzle=swizzle,
        )
    return primitive.quantize(
        TRACER, x, format, block, rotate, signs, matrix, scale_rule, global_scale, swizzle
    )


def dequantize(q: Quantized, dtype: Any = torch.float32, *, out: Tensor | None = None) -> Tensor:
    """Compute `fastkern.dequantize` of a Quantized whose codes are a tensor."""
    result: Tensor
    if (
        type(q) is Quantized
        and runs_directly(q.codes)
        and _is_plain_operand(q.scales)
        and (q.signs is None or _is_plain_operand(q.signs))
        and (q.global_scale is None or _is_plain_operand(q.global_scale))
        and (q.matrix is None or is_plain_argument(q.matrix))
    ):
        result = fk.dequantize(q, dtype)
    elif isinstance(
        q, Proxy
    ):  # torch.fx knows none of its fields, and records the call as a whole.
        result = record_whole(q, dequantize, q, dtype)
    else:
        result = primitive.dequantize(TRACER, q, dtype)
    return result if out is None else into(out, result)
