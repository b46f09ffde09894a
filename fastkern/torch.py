"""fastkern's functions as operators of PyTorch, on the CPU and on CUDA. Needs PyTorch 2.8."""

from fastkern._quantize.quantized import Quantized
from fastkern._torch.conversions import astype, dequantize, quantize
from fastkern._torch.hadamard import fwht, fwhtn, hadamard_transform, ifwht, ifwhtn
from fastkern._torch.reductions import (
    absmax,
    argabsmax,
    argmax,
    argmin,
    argminmax,
    max,
    max_with_index,
    min,
    min_with_index,
    minmax,
    nanargmax,
    nanargmin,
    nanmax,
    nanmin,
    top_k,
)

amax = max
amin = min

__all__ = [
    "Quantized",
    "absmax",
    "amax",
    "amin",
    "argabsmax",
    "argmax",
    "argmin",
    "argminmax",
    "astype",
    "dequantize",
    "fwht",
    "fwhtn",
    "hadamard_transform",
    "ifwht",
    "ifwhtn",
    "max",
    "max_with_index",
    "min",
    "min_with_index",
    "minmax",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmin",
    "quantize",
    "top_k",
]

# A pickle of a function, or a graph that calls one, then names its public module.
for _name in set(__all__) - {"Quantized"}:
    globals()[_name].__module__ = __name__
