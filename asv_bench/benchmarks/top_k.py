"""The time of one top_k."""

import numpy as np

import fastkern as fk

from .define import Extra, benchmark, require
from .inputs import NUMPY, ONE_THREAD, TWO_THREADS, Array, Text

K_OF_USE = {"sampling": 50, "routing": 8, "columns": 5, "neighbours": 1000}
INPUTS = [
    Array("float32", (16, 151936), "sampling", 1),
    Array("float32", (4096, 256), "routing", 1),
    Extra(Array("float16", (16, 151936), "sampling", 1)),
    Extra(Array("float32", (2048, 2048), "columns", 0)),
    Extra(Array("float32", (2**22,), "neighbours", 0)),
]


@benchmark(
    "top_k: time per call",
    input=INPUTS,
    order=[Text("random"), Extra(Text("ascending"))],
    contender=[ONE_THREAD, Extra(TWO_THREADS), NUMPY],
)
def time_top_k(array, order, contender):
    library, a, k = contender.activate(), array.make(), K_OF_USE[array.remark]
    a = np.sort(a, array.axis) if order == "ascending" else a
    if library is np:
        return lambda: np.argpartition(a, -k, array.axis)
    require("top_k")
    return lambda: fk.top_k(a, k, axis=array.axis)


@benchmark("top_k on the GPU: time per call", needs_gpu=True, input=INPUTS)
def time_top_k_on_gpu_array(array):
    require("top_k")
    a, wait = fk.to_device(array.make()), fk.to_device([0]).to_numpy
    return lambda: (fk.top_k(a, K_OF_USE[array.remark], axis=array.axis), wait())
