"""The time of one quantize or dequantize."""

import fastkern as fk

from .define import Extra, benchmark, require
from .inputs import ONE_THREAD, TWO_THREADS, Array, Text

INPUTS = [Array("float32", (1024, 4096)), Extra(Array("bfloat16", (2048, 4096)))]
FORMATS = [
    Text("mxfp4"),
    Text("int8"),
    *(Extra(Text(name)) for name in ("int4", "fp8", "mxfp8", "nvfp4", "sign")),
]
PARAMETERS = {"input": INPUTS, "format": FORMATS, "rotate": [32, Extra(None), Extra(4096)]}


@benchmark("quantize: time per call", **PARAMETERS, contender=[ONE_THREAD, Extra(TWO_THREADS)])
def time_quantize(array, format, rotate, contender):
    require("quantize")
    library, x = contender.activate(), array.make()
    return lambda: library.quantize(x, format, rotate=rotate)


@benchmark("dequantize: time per call", **PARAMETERS, contender=[ONE_THREAD, Extra(TWO_THREADS)])
def time_dequantize(array, format, rotate, contender):
    require("dequantize")
    library, out = contender.activate(), array.make()
    q = library.quantize(out, format, rotate=rotate)
    return lambda: library.dequantize(q, out.dtype, out=out)


@benchmark("quantize on the GPU: time per call", needs_gpu=True, **PARAMETERS)
def time_quantize_on_gpu_array(array, format, rotate):
    require("quantize")
    x, wait = fk.to_device(array.make()), fk.to_device([0]).to_numpy
    return lambda: (fk.quantize(x, format, rotate=rotate), wait())
