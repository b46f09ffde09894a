from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from fastkern._quantize.quantized import Quantized

_Format: TypeAlias = Literal["int8", "int4", "fp8", "mxfp8", "mxfp4", "nvfp4", "sign"]

def quantize(
    x: Any,
    format: _Format,
    *,
    block: SupportsIndex | None = None,
    rotate: SupportsIndex | None = None,
    signs: Any = None,
    matrix: Literal["quarot", "kronecker"] | ArrayLike | None = None,
    scale_rule: Literal["rceil", "floor", "even"] = "rceil",
    global_scale: Any = None,
    swizzle: bool = False,
) -> Quantized: ...
def dequantize(q: Quantized, dtype: DTypeLike = ..., *, out: Any = None) -> Any: ...
