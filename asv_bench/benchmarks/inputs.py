"""Random arrays, and the set-up that every benchmark shares."""

import ml_dtypes
import numpy as np

import fastkern as fk

LIBRARIES = {"fastkern": fk, "numpy": np}
WAYS = ["1 thread", "2 threads", "numpy"]


def random_array(shape, dtype):
    rng = np.random.default_rng(0)
    dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return rng.standard_normal(shape, np.float32).astype(dtype)


def use_cpu(threads=1):
    fk.set_config(device="cpu", threads=threads)


def library_for(way):
    use_cpu(2 if way == "2 threads" else 1)
    return np if way == "numpy" else fk


def require(*names):
    """Has asv skip the benchmark on a commit that lacks the feature."""
    if not all(hasattr(fk, name) for name in names):
        raise NotImplementedError(f"this commit lacks one of {names}")


def require_gpu():
    require("to_device")
    if not fk.info().gpus:
        raise NotImplementedError("there is no GPU")


def numpy_fwht(x, axis=-1, *, out):
    """The usual loop, a sweep for each stage. `out` is contiguous. It is kept here, not imported,
    because the commit under test may not have one."""
    out[...] = x
    apart = out.strides[axis] // out.itemsize
    for _ in range(x.shape[axis].bit_length() - 1):
        pairs = out.reshape(-1, 2, apart)
        pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
        apart *= 2
