"""fastkern's functions as primitives of JAX, on XLA's own buffers and stream. Needs JAX 0.8."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import fastkern as fk
from fastkern._driver.driver import bind
from fastkern._driver.jax_tracer import TRACER
from fastkern._quantize.quantized import Quantized

__all__ = [
    "Quantized",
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
    "copy",
    "dequantize",
    "fwht",
    "fwhtn",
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

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _through_xla(plain: _Function) -> _Function:
    """The plain function does the same for a tracer. This one does it for any array."""
    input_name = plain.__code__.co_varnames[0]

    @wraps(plain, assigned=("__name__", "__qualname__", "__doc__"))
    def function(*args: Any, **kwargs: Any) -> Any:
        if not args and input_name not in kwargs:
            raise TypeError(f"{plain.__name__} is missing its input, {input_name}")
        x, *rest = args or [kwargs.pop(input_name)]
        x = x if isinstance(x, Quantized) else TRACER.as_array(x, plain.__name__, input_name)
        return bind(plain, *rest, **kwargs).trace(TRACER, x)

    return cast(_Function, function)


absmax = _through_xla(fk.absmax)
argabsmax = _through_xla(fk.argabsmax)
argmax = _through_xla(fk.argmax)
argmin = _through_xla(fk.argmin)
argminmax = _through_xla(fk.argminmax)
ascontiguousarray = _through_xla(fk.ascontiguousarray)
asfortranarray = _through_xla(fk.asfortranarray)
astype = _through_xla(fk.astype)
copy = _through_xla(fk.copy)
dequantize = _through_xla(fk.dequantize)
fwht = _through_xla(fk.fwht)
fwhtn = _through_xla(fk.fwhtn)
ifwht = _through_xla(fk.ifwht)
ifwhtn = _through_xla(fk.ifwhtn)
max = _through_xla(fk.max)
max_with_index = _through_xla(fk.max_with_index)
min = _through_xla(fk.min)
min_with_index = _through_xla(fk.min_with_index)
minmax = _through_xla(fk.minmax)
nanargmax = _through_xla(fk.nanargmax)
nanargmin = _through_xla(fk.nanargmin)
nanmax = _through_xla(fk.nanmax)
nanmin = _through_xla(fk.nanmin)
quantize = _through_xla(fk.quantize)
top_k = _through_xla(fk.top_k)
amax = max
amin = min
