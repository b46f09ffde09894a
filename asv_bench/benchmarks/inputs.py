"""The parameters of the benchmarks. asv shows each by its repr, so that says what it is."""

import math
from dataclasses import dataclass
from types import ModuleType

import ml_dtypes  # noqa: F401 (it gives NumPy the name "bfloat16")
import numpy as np

import fastkern as fk

# Random values are drawn this many at a time, so that making an array needs no second array of its
# size, which would hide a function's own peak of memory.
_ITEMS_PER_DRAW = 2**16


@dataclass(frozen=True, repr=False)
class Array:
    """A random array. `remark` says what it stands for, or how the function is called."""

    dtype: str
    shape: tuple[int, ...]
    remark: str = ""
    axis: int | None = None

    def __repr__(self) -> str:
        size = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        step = min(2, (size.bit_length() - 1) // 10)
        text = f"{'x'.join(map(str, self.shape))} {self.dtype}"
        text += f", {size / 1024**step:.3g} {('bytes', 'KiB', 'MiB')[step]}"
        text += "" if self.axis is None else f", axis {self.axis}"
        return f"{self.remark}: {text}" if self.remark else text

    def make(self) -> np.ndarray:
        rng, array = np.random.default_rng(0), np.empty(self.shape, self.dtype)
        for start in range(0, array.size, _ITEMS_PER_DRAW):
            part = array.reshape(-1)[start : start + _ITEMS_PER_DRAW]
            if array.dtype.kind in "iu":
                bounds = np.iinfo(array.dtype)
                part[...] = rng.integers(bounds.min, bounds.max, part.size, array.dtype)
            else:
                part[...] = rng.random(part.size, np.float32) - 0.5
        return array


class Text(str):
    """A string that asv shows without quotes."""

    __repr__ = str.__str__


@dataclass(frozen=True, repr=False)
class Contender:
    name: str
    library: ModuleType
    threads: int = 1

    def __repr__(self) -> str:
        return self.name

    def activate(self) -> ModuleType:
        fk.set_config(device="cpu", threads=self.threads)
        return self.library


ONE_THREAD = Contender("fastkern, 1 thread", fk)
TWO_THREADS = Contender("fastkern, 2 threads", fk, threads=2)
# `compare` knows NumPy's cases by the first word of these names.
NUMPY = Contender("NumPy", np)
NUMPY_LOOP = Contender("NumPy, in a Python loop", np)


def numpy_fwht(x: np.ndarray, axis: int = -1, *, out: np.ndarray) -> None:
    """The usual loop, with one pass for each stage. `out` is contiguous. It is kept here, and not
    imported, because the commit under test may not have one."""
    out[...] = x
    apart = out.strides[axis] // out.itemsize
    for _ in range(x.shape[axis].bit_length() - 1):
        pairs = out.reshape(-1, 2, apart)
        pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
        apart *= 2
