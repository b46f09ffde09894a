"""The time of one Hadamard transform."""

import numpy as np

import fastkern as fk

from .define import Extra, benchmark
from .inputs import NUMPY_LOOP, ONE_THREAD, TWO_THREADS, Array, Text, numpy_fwht


@benchmark(
    "fwht, power of two: time per call",
    input=[
        Array("float32", (256, 128), axis=1),
        Array("float32", (1024, 4096), axis=1),
        Array("float32", (1024, 4096), axis=0),
        Array("float32", (2**20,), axis=0),
        Array("float64", (2**20,), axis=0),
        Extra(Array("float32", (2**24,), axis=0)),
        Extra(Array("float32", (256, 128), axis=0)),
        Extra(Array("float64", (256, 128), axis=1)),
        Extra(Array("float64", (1024, 4096), axis=1)),
        Extra(Array("float64", (1024, 4096), axis=0)),
        Extra(Array("float64", (2**24,), axis=0)),
    ],
    contender=[ONE_THREAD, TWO_THREADS, Extra(NUMPY_LOOP)],
)
def time_fwht_of_power_of_two_length(array, contender):
    fwht = fk.fwht if contender.activate() is fk else numpy_fwht
    x, out = array.make(), array.make()
    return lambda: fwht(x, axis=array.axis, out=out)


@benchmark(
    "fwht rotation of weights: time per call",
    input=[
        Array("bfloat16", (256, 4096)),
        Array("float16", (256, 11008)),
        Array("float32", (256, 14336)),
        *(Extra(Array(dtype, (256, 4096))) for dtype in ("float16", "float32")),
        *(Extra(Array(dtype, (256, 11008))) for dtype in ("bfloat16", "float32")),
        *(Extra(Array(dtype, (256, 14336))) for dtype in ("bfloat16", "float16")),
    ],
    contender=[ONE_THREAD],
)
def time_fwht_rotation_of_weights(array, contender):
    contender.activate()
    x, signs = array.make(), np.sign(Array("float32", array.shape[1:]).make())
    return lambda: fk.fwht(x, norm="ortho", signs=signs)


@benchmark(
    "fwhtn of images: time per call",
    input=[Array("float32", (256, 128, 128)), Extra(Array("float32", (1, 2048, 2048)))],
    order=[Text("natural"), Text("sequency")],
    contender=[ONE_THREAD],
)
def time_fwhtn_of_images(array, order, contender):
    contender.activate()
    x = array.make()
    return lambda: fk.fwhtn(x, axes=(1, 2), order=order)
