"""The time of one call on the GPU, until its work is done."""

import numpy as np

import fastkern as fk

from .define import Extra, benchmark
from .inputs import Array, Text

CALLS = {
    Text("fwht of rows"): lambda x, out, transposed: fk.fwht(x, norm="ortho", out=out),
    Text("argmax of rows"): lambda x, out, transposed: fk.argmax(x, 1),
    Text("max_with_index of columns"): lambda x, out, transposed: fk.max_with_index(x, 0),
    Text("transpose"): lambda x, out, transposed: fk.ascontiguousarray(transposed),
}


@benchmark(
    "Data on the GPU: time per call",
    needs_gpu=True,
    operation=list(CALLS),
    input=[
        Array("float16", (8192, 4096)),
        Extra(Array("float32", (8192, 4096))),
        *(
            Extra(Array(dtype, shape))
            for shape in [(2**18, 128), (2048, 14336), (2, 2**24)]
            for dtype in ("float16", "float32")
        ),
    ],
)
def time_call_on_gpu_array(operation, array):
    x = array.make()
    arguments = fk.to_device(x), fk.to_device(x), fk.copy(fk.wrap(x.T))
    wait = fk.to_device([0]).to_numpy
    return lambda: (CALLS[operation](*arguments), wait())


@benchmark(
    "fwht with transfers: time per call",
    needs_gpu=True,
    input=[
        Array("float32", (2**24,)),
        Extra(Array("float32", (2**20,))),
        Extra(Array("float32", (2**17, 128))),
    ],
    memory=[Text("pageable"), Text("page-locked")],
)
def time_fwht_with_transfers(array, memory):
    fk.set_config(device=fk.info().gpus[0].device.partition(":")[0])
    allocate = np.empty if memory == "pageable" else fk.pinned_empty
    x, out = allocate(array.shape, array.dtype), allocate(array.shape, array.dtype)
    x[...] = out[...] = array.make()
    return lambda: fk.fwht(x, out=out)
