"""SIMD and GPU kernels with NumPy's exact answers: Hadamard transforms, argmax, top-k, copies and
quantisation."""

try:
    from fastkern._core import runtime as _runtime  # noqa: F401
except ImportError as _error:
    if _error.name not in ("fastkern._core", "fastkern._core.runtime"):
        raise
    raise ImportError(
        "this is fastkern's source tree, and it is unbuilt; run Python from another folder to use "
        "the installed package, or build it here with `pip install -e .`"
    ) from None

from fastkern._copy.api import (
    ascontiguousarray,
    asfortranarray,
    astype,
    copy,
    copyto,
    to_device,
    tobytes,
)
from fastkern._driver.batch import batch
from fastkern._hadamard.api import fwht, fwhtn, hadamard, ifwht, ifwhtn
from fastkern._interop.device_array import DeviceArray, pinned_empty, wrap
from fastkern._patch.patching import is_patched, patch, unpatch
from fastkern._quantize.api import dequantize, quantize
from fastkern._quantize.quantized import Quantized
from fastkern._reduce.api import (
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
)
from fastkern._settings import threadpoolctl as _threadpoolctl
from fastkern._settings.config import apply_defaults as _apply_defaults
from fastkern._settings.config import config, get_config, set_config
from fastkern._settings.info import info, last_route
from fastkern._top_k.api import top_k
from fastkern._version import __version__

amax = max
amin = min

__all__ = [
    "DeviceArray",
    "Quantized",
    "__version__",
    "absmax",
    "amax",
    "amin",
    "argabsmax",
    "argmax",
    "argmin",
    "argminmax",
    "ascontiguousarray",
    "asfortranarray",
    "astype",
    "batch",
    "config",
    "copy",
    "copyto",
    "dequantize",
    "fwht",
    "fwhtn",
    "get_config",
    "hadamard",
    "ifwht",
    "ifwhtn",
    "info",
    "is_patched",
    "last_route",
    "max",
    "max_with_index",
    "min",
    "min_with_index",
    "minmax",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmin",
    "patch",
    "pinned_empty",
    "quantize",
    "set_config",
    "to_device",
    "tobytes",
    "top_k",
    "unpatch",
    "wrap",
]

_apply_defaults()
_threadpoolctl.register()

# A pickle of a function then names its public module.
for _name in __all__:
    if callable(globals()[_name]) and _name != "DeviceArray":
        globals()[_name].__module__ = __name__
