"""The time of one copy or cast."""

import numpy as np

import fastkern as fk

from .define import Extra, benchmark
from .inputs import NUMPY, ONE_THREAD, TWO_THREADS, Array, Contender

VIEWS = {
    Array("float32", (2048, 2048), "transpose"): np.transpose,
    Array("uint8", (4096, 4096), "transpose"): np.transpose,
    Array("uint8", (1080, 1920, 3), "HWC to CHW"): lambda a: a.transpose(2, 0, 1),
    Array("uint8", (3, 1080, 1920), "CHW to HWC"): lambda a: a.transpose(1, 2, 0),
    Array("uint8", (1080, 1920, 3), "BGR to RGB"): lambda a: a[..., ::-1],
    Array("float16", (4, 1024, 32, 128), "attention heads"): lambda a: a.transpose(0, 2, 1, 3),
}
CASTS = {
    Array("float32", (2048, 2048), "to float8"): ("float8_e4m3fn", (0, 1)),
    Array("float32", (2048, 2048), "transposed, to bfloat16"): ("bfloat16", (1, 0)),
    Array("uint8", (1080, 1920, 3), "HWC to float32 CHW"): ("float32", (2, 0, 1)),
}
# NumPy's flat iterator moves one item at a time, as any copy that ignores the layout does.
ITEM_BY_ITEM = Contender("NumPy, item by item", np)


@benchmark(
    "copyto between layouts: time per call",
    input=list(VIEWS),
    contender=[ONE_THREAD, Extra(TWO_THREADS), NUMPY],
)
def time_copyto_between_layouts(array, contender):
    library, view = contender.activate(), VIEWS[array](array.make())
    out = np.ones(view.shape, view.dtype)
    return lambda: library.copyto(out, view)


@benchmark(
    "copyto with a cast: time per call",
    input=list(CASTS),
    contender=[ONE_THREAD, Extra(TWO_THREADS), NUMPY],
)
def time_copyto_with_a_cast(array, contender):
    dtype, axes = CASTS[array]
    library, view = contender.activate(), array.make().transpose(axes)
    out = np.ones(view.shape, dtype)
    return lambda: library.copyto(out, view)


@benchmark(
    "Contiguous tobytes: time per call",
    input=[
        Array("float32", (64, 1536)),
        Array("float32", (512, 1536)),
        Extra(Array("float32", (1024, 1024))),
    ],
    contender=[ONE_THREAD, NUMPY, Extra(ITEM_BY_ITEM)],
)
def time_tobytes_of_contiguous_array(array, contender):
    a = array.make()
    if contender.activate() is fk:
        return lambda: fk.tobytes(a)
    return (lambda: a.flat[:].tobytes()) if contender is ITEM_BY_ITEM else a.tobytes
