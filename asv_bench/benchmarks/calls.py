"""What a call costs besides its kernel: time, allocations, memory and the import."""

import os
import platform
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

import fastkern as fk

from .inputs import LIBRARIES, numpy_fwht, random_array, require, use_cpu

TESTS = Path(__file__).resolve().parents[2] / "tests"
COUNTS, WAYS = [1, 16, 256, 4096], ["loop", "batch"]


class Overhead:
    params = (["argmax", "max", "ascontiguousarray", "copy"], list(LIBRARIES))
    param_names = ("function", "library")
    number = 5000  # or asv times single calls, and so mostly its own clock

    def setup(self, function, library):
        self.a = random_array((4, 4), "float32").T
        self.function = getattr(LIBRARIES[library], function)

    def time_tiny_array(self, *_):
        self.function(self.a)


class ManyArrays:
    params = (COUNTS, WAYS)
    param_names = ("arrays", "way")

    def setup(self, count, way):
        require(*["batch"] * (way == "batch"))
        use_cpu()
        arrays = list(random_array((count, 32), "float32"))
        self.call = (
            (lambda: fk.batch(fk.max, arrays))
            if way == "batch"
            else (lambda: [fk.max(a) for a in arrays])
        )

    def track_time_per_array(self, count, way):
        repeats = 8192 // count
        return 1e9 * min(timeit.repeat(self.call, number=repeats, repeat=15)) / repeats / count

    track_time_per_array.unit = "ns"


class Allocations:
    """Of C and Python together, counted by the tests' preloaded library."""

    params = (COUNTS, WAYS)
    param_names = ("arrays", "way")
    unit = "allocations"

    def setup_cache(self):
        shim = os.path.abspath("libcounter.so")
        if platform.libc_ver()[0] == "glibc":
            subprocess.run(
                ["cc", "-shared", "-fPIC", TESTS / "native/allocations.c", "-ldl", "-o", shim],
                check=True,
            )
        return shim

    def setup(self, shim, count, way):
        require(*["batch"] * (way == "batch"))
        if not os.path.exists(shim):
            raise NotImplementedError("counting needs glibc")

    def track_beyond_the_results(self, shim, count, way):
        call = "fk.batch(fk.max, arrays)" if way == "batch" else "[fk.max(a) for a in arrays]"
        script = (
            "import numpy as np, fastkern as fk; from allocations import allocations_in\n"
            f"arrays = list(np.ones(({count}, 32), 'f4'))\n"
            f"print(allocations_in(lambda: {call}) - {count})"
        )
        path = os.pathsep.join([str(TESTS), *sys.path])
        variables = {"LD_PRELOAD": shim, "PYTHONMALLOC": "malloc", "PYTHONPATH": path}
        return int(
            subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
        )


class PeakMemory:
    """The input is 64 MiB, and read-only, which makes NumPy's argmax copy it."""

    params = (list(LIBRARIES),)
    param_names = ("library",)

    def setup(self, library):
        use_cpu()
        self.a, self.library = random_array((4096, 4096), "float32"), LIBRARIES[library]
        self.locked = np.broadcast_to(self.a, self.a.shape)

    def peakmem_argmax_of_columns(self, library):
        self.library.argmax(self.locked, 0)

    def peakmem_transform_in_place(self, library):
        (fk.fwht if library == "fastkern" else numpy_fwht)(self.a.ravel(), out=self.a.ravel())


def timeraw_import():
    return "import fastkern", "import numpy"
