"""Lists the reductions that take over a tenth longer than NumPy's own method, on one thread.

Usage: python asv_bench/slow_reductions.py [REGEX that picks cases by name]
"""

import itertools
import re
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import fastkern as fk

TOLERANCE = 1.1
DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float16", "float32", "float64", "m8[s]"]
FILLS = ["random", "sorted", "constant", "nan"]
SIZES = [1, 16, 256, 2**12, 2**16, 2**20, 2**24]
ROW_LENGTHS = [4, 16, 64, 256, 4096]


def filled(size: int, dtype: np.dtype, fill: str) -> np.ndarray:
    numbers = np.random.default_rng(0).standard_normal(size, np.float32) * 30
    if dtype.kind == "b":
        x = numbers > 0
    elif dtype.kind == "f":
        x = numbers.astype(dtype)
    else:
        x = numbers.astype(np.int64).astype(dtype)
    if fill == "sorted":
        x.sort()
    elif fill == "constant":
        x[...] = 0 if dtype.kind == "b" else 7  # a True would end the search at once
    elif fill == "nan":
        x[...] = np.array("nan" if dtype.kind == "f" else "NaT", dtype)
    return x


def layouts(x: np.ndarray) -> Iterator[tuple[str, np.ndarray, int | None]]:
    yield from ((f"step={step}", x[::step], None) for step in (1, 2, 3, 4, 7, -1))
    for length in (length for length in ROW_LENGTHS if length < x.size):
        matrix = x.reshape(-1, length)
        yield f"rows={length}", matrix, 1
        yield f"columns={length}", matrix, 0
        yield f"transposed={length}", matrix.T, None


def slowdown(ours: Callable[[], object], numpys: Callable[[], object], rounds: int) -> float:
    """The ratio of best times. The two take turns, so that the machine's drift hits both."""
    calls = (ours, numpys)
    firsts = [timeit.timeit(call, number=1) for call in calls]
    if firsts[1] > max(1e-3, 3 * firsts[0]):
        return firsts[0] / firsts[1]
    number = max(1, int(2e-4 / timeit.timeit(numpys, number=1)))
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    return min(row[0] for row in times) / min(row[1] for row in times)


def main(pattern: str = "") -> None:
    fk.set_config(device="cpu", threads=1)
    timed = slow = 0
    for dtype, fill, size in itertools.product(map(np.dtype, DTYPES), FILLS, SIZES):
        if fill == "nan" and dtype.kind not in "fm":
            continue
        for layout, x, axis in layouts(filled(size, dtype, fill)):
            for function in ("argmax", "max"):
                name = f"{function} {dtype} {fill} size={size} {layout}"
                if not re.search(pattern, name):
                    continue
                calls = partial(getattr(fk, function), x, axis), partial(getattr(x, function), axis)
                timed += 1
                # Most first readings over the tolerance are noise, which more rounds remove.
                if slowdown(*calls, 3) > TOLERANCE and (ratio := slowdown(*calls, 30)) > TOLERANCE:
                    slow += 1
                    print(f"{ratio:5.2f}x  {name}", flush=True)
    print(f"{slow} of {timed} cases are slower")


if __name__ == "__main__":
    main(*sys.argv[1:2])
