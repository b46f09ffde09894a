"""Prints the backend, and a digest of many transforms' bits, to compare between machines."""

import hashlib

import ml_dtypes
import numpy as np

import fastkern as fk

rng, digest = np.random.default_rng(0), hashlib.sha256()
for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64):
    for bits in range(18):
        x = (rng.integers(-(2**20), 2**20, (3, 2**bits)) / 999_983).astype(dtype)
        signs = rng.choice([-1, 1], 2**bits)
        digest.update(fk.fwht(x, norm="ortho", signs=signs).tobytes())
        digest.update(fk.ifwht(x.T.copy(), axis=0, order="sequency").tobytes())
print(fk.last_route().backend, digest.hexdigest())
