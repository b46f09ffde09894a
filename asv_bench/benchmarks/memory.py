"""The peak memory of a process, its input included, and allocations besides the results."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fastkern as fk

from .calls import BATCH, BATCHES, LOOP
from .define import benchmark, require
from .inputs import NUMPY, NUMPY_LOOP, ONE_THREAD, Array, numpy_fwht

TESTS = Path(__file__).resolve().parents[2] / "tests"


@benchmark(
    "Read-only argmax: peak process memory",
    input=[Array("float32", (4096, 4096), axis=axis) for axis in (0, None)],
    contender=[ONE_THREAD, NUMPY],
)
def peakmem_argmax_of_read_only_array(array, contender):
    library, a = contender.activate(), array.make()
    a.flags.writeable = False
    return lambda: library.argmax(a, array.axis)


@benchmark(
    "fwht in place: peak process memory",
    input=[Array("float32", (2**24,))],
    contender=[ONE_THREAD, NUMPY_LOOP],
)
def peakmem_fwht_in_place(array, contender):
    fwht, x = fk.fwht if contender.activate() is fk else numpy_fwht, array.make()
    return lambda: fwht(x, out=x)


@benchmark(
    "Transpose: peak process memory",
    input=[Array("float32", (4096, 4096))],
    contender=[ONE_THREAD, NUMPY],
)
def peakmem_ascontiguousarray_of_transpose(array, contender):
    library, a = contender.activate(), np.transpose(array.make())
    return lambda: library.ascontiguousarray(a)


def count_allocations(setup, call):
    """Those of C and Python together, as the tests' preloaded library counts them."""
    script = (
        "import numpy as np, fastkern as fk\n"
        f"from support.alloc_counter import allocations_in\n{setup}\n"
        f"print(allocations_in(lambda: {call}))"
    )
    with tempfile.TemporaryDirectory() as folder:
        counter, source = os.path.join(folder, "libcounter.so"), TESTS / "native/allocations.c"
        subprocess.run(["cc", "-shared", "-fPIC", source, "-ldl", "-o", counter], check=True)
        path = os.pathsep.join([str(TESTS), *sys.path])
        variables = {"LD_PRELOAD": counter, "PYTHONMALLOC": "malloc", "PYTHONPATH": path}
        return int(
            subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
        )


@benchmark(
    "max of each row in a list: extra allocations",
    unit="allocations",
    input=BATCHES,
    contender=[LOOP, BATCH],
)
def track_allocations_for_list_of_arrays(array, contender):
    require("batch")
    if platform.libc_ver()[0] != "glibc":
        raise NotImplementedError("counting needs glibc")
    setup = f"arrays = list(np.ones({array.shape}, '{array.dtype}'))"
    call = "fk.batch(fk.max, arrays)" if contender is BATCH else "[fk.max(a) for a in arrays]"
    return lambda: count_allocations(setup, call) - array.shape[0]
