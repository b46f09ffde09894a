"""Casts all 2^32 float32 values to each narrower float, and compares the bits with NumPy's.

    python tests/support/every_float32.py

It checks each ISA, and CUDA if there is a GPU. That takes too long for the usual tests.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np

import fastkern as fk

TARGETS = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
PIECE = 2**22
INFO = fk.info()
SETTINGS = [{"isa": isa, "device": "cpu"} for isa in INFO.isas]
SETTINGS += [{"device": "cuda"}] * ("cuda" not in INFO.missing)


def check(start):
    values = np.arange(start, start + PIECE, dtype=np.uint32).view(np.float32)
    for target in TARGETS:
        with np.errstate(all="ignore"):
            want = values.astype(target).view(np.uint8)
            for settings in SETTINGS:
                with fk.config(threads=1, **settings):
                    got = fk.astype(values, target).view(np.uint8)
                assert fk.last_route().backend == settings.get("isa", "cuda")
                assert np.array_equal(got, want), (target, settings, hex(start))
    return len(values)


with ThreadPoolExecutor(os.cpu_count()) as pool:
    print(sum(pool.map(check, range(0, 2**32, PIECE))), "values agree under", SETTINGS)
