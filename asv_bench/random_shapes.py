"""Times fastkern on random shapes, dtypes, layouts and options, and prints the distribution.

Each time is divided by that of a plain copy that reads and writes as many bytes. The peer is NumPy
on one thread of the CPU, or PyTorch on the GPU.
"""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import fastkern as fk

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int16", "int32", "int64"]
MODEL_WIDTHS = [384, 768, 1280, 2304, 3072, 3584, 5120, 14336]
KINDS = ["transform", "reduction", "copy", "cast", "top_k", "quantize"]
FORMATS = ["int8", "int4", "fp8", "mxfp8", "mxfp4", "nvfp4", "sign"]
PERCENTILES = [10, 50, 90, 100]
SLOWEST_SHOWN = 3


class NumpyArrays:
    permute = staticmethod(np.transpose)
    assign = staticmethod(partial(np.copyto, casting="unsafe"))
    library: Any = np

    def random(self, shape: list[int], dtype: str) -> Any:
        values = np.random.default_rng(0).random(shape, np.float32) * 100
        return values.astype(getattr(ml_dtypes, dtype, dtype))

    def top_k(self, x: Any, k: int, axis: int) -> Any:
        return np.argpartition(x, -k, axis)

    def wait(self) -> None:
        """A call on the host has ended when it returns."""


class CudaTensors:
    def __init__(self) -> None:
        import torch

        self.library, self.permute, self.assign = torch, torch.permute, torch.Tensor.copy_
        self.wait, self.top_k = torch.cuda.synchronize, torch.topk

    def random(self, shape: list[int], dtype: str) -> Any:
        return (self.library.rand(shape, device="cuda") * 100).to(getattr(self.library, dtype))


@dataclass
class Case:
    name: str
    source: Any
    call: Callable[[], Any]  # It returns the array that it has written, or a tuple of those.
    peer: Callable[[], Any] | None = None


class Cases:
    """Each method draws one call on an array of about `nbytes`."""

    def __init__(self, arrays: Any, nbytes: int, seed: int) -> None:
        self.arrays, self.nbytes, self.rng = arrays, nbytes, np.random.default_rng(seed)

    def shape(self, dtype: str, axes: int, divisor: int = 1) -> list[int]:
        """The axes share the logarithm of the size at random, so short axes are common."""
        items = self.nbytes // np.dtype(getattr(ml_dtypes, dtype, dtype)).itemsize // divisor
        shares = np.sort(self.rng.dirichlet(np.ones(axes)))
        shape = [max(2, round(items**share)) for share in shares[:-1]]
        return self.rng.permutation([*shape, max(1, items // math.prod(shape))]).tolist()

    def transform(self) -> Case:
        rng, dtype = self.rng, str(self.rng.choice(FLOATS))
        is_power_of_two = rng.random() < 2 / 3
        n = 2 ** int(rng.integers(2, 18)) if is_power_of_two else int(rng.choice(MODEL_WIDTHS))
        shape = self.shape(dtype, int(rng.integers(1, 4)), n)
        axis = len(shape) if rng.random() < 0.5 else int(rng.integers(len(shape)))
        shape.insert(axis, n)
        out = self.arrays.random(shape, dtype)
        choices = [{}, {}, {"signs": rng.choice(np.int8([-1, 1]), n)}, {"n": n}]
        choices += [{"order": "sequency"}] * is_power_of_two
        options = choices[rng.integers(len(choices))]
        shape[axis] -= n // 4 * ("n" in options)
        x = self.arrays.random(shape, dtype)
        call = partial(fk.fwht, x, axis=axis, norm="ortho", out=out, **options)
        return Case(f"fwht {dtype} {shape}, axis {axis} {' '.join(options)}", x, call)

    def reduction(self) -> Case:
        rng, dtype = self.rng, str(self.rng.choice(FLOATS + INTEGERS))
        x = self.arrays.random(self.shape(dtype, int(rng.integers(2, 5))), dtype)
        is_cropped = rng.random() < 0.3 and x.shape[-1] > 8
        x = x[..., 1:] if is_cropped else x
        axis, name = int(rng.integers(x.ndim)), str(rng.choice(["argmax", "max"]))
        peer = partial(getattr(self.arrays.library, "amax" if name == "max" else name), x, axis)
        label = f"{name} {dtype} {list(x.shape)}{', cropped' * is_cropped}, axis {axis}"
        return Case(label, x, partial(getattr(fk, name), x, axis), peer)

    def top_k(self) -> Case:
        rng, dtype = self.rng, str(self.rng.choice([*FLOATS, "int32"]))
        n = round(2 ** rng.uniform(5, 20))
        k = round(min(n // 16, 1024) ** rng.random())
        shape = self.shape(dtype, int(rng.integers(1, 3)), n)
        axis = len(shape) if rng.random() < 0.5 else int(rng.integers(len(shape)))
        shape.insert(axis, n)
        x = self.arrays.random(shape, dtype)
        peer = partial(self.arrays.top_k, x, k, axis)
        label = f"top_k {dtype} {shape}, axis {axis}, k {k}"
        return Case(label, x, partial(fk.top_k, x, k, axis=axis), peer)

    def quantize(self) -> Case:
        rng, dtype = self.rng, str(self.rng.choice(FLOATS[:3]))
        width, format = int(rng.choice(MODEL_WIDTHS)), str(rng.choice(FORMATS))
        x = self.arrays.random([*self.shape(dtype, 1, width), width], dtype)
        options = {"rotate": [None, 32, 128][rng.integers(3)]}
        options |= {"global_scale": 0.5} if format == "nvfp4" else {}

        def call() -> tuple[Any, Any]:
            q = fk.quantize(x, format, **options)
            return q.codes, q.scales

        return Case(f"quantize {dtype} {list(x.shape)} to {format}, {options}", x, call)

    def copy(self, target: str | None = None) -> Case:
        dtype = str(self.rng.choice(FLOATS + INTEGERS))
        x = self.arrays.random(self.shape(dtype, int(self.rng.integers(2, 7))), dtype)
        axes = self.rng.permutation(x.ndim).tolist()
        view = self.arrays.permute(x, axes)
        out = self.arrays.random(list(view.shape), target or dtype)
        label = f"copyto {dtype} {list(x.shape)}, axes {axes}, to {target or dtype}"
        peer = partial(self.arrays.assign, out, view)
        return Case(label, x, lambda: fk.copyto(out, view, "unsafe") or out, peer)

    def cast(self) -> Case:
        return self.copy(str(self.rng.choice([*FLOATS, "float8_e4m3fn"])))


def seconds(call: Callable[[], Any], wait: Callable[[], None]) -> float:
    """The best of three samples. A quick call is repeated, so that a GPU's queue stays full."""
    best, repeats = math.inf, 1
    for _ in range(3):
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        best = min(best, (time.perf_counter() - start) / repeats)
        repeats = math.ceil(0.002 / best)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="use PyTorch tensors on the GPU")
    parser.add_argument("--cases", type=int, default=100, help="the number of calls of each kind")
    parser.add_argument("--mib", type=int, default=64, help="the size of each input")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=KINDS, help="draw calls of this kind alone")
    given = parser.parse_args()
    arrays, nbytes = CudaTensors() if given.cuda else NumpyArrays(), given.mib << 20
    fk.set_config(device="cpu", threads=1)
    pair = [arrays.random([nbytes // 4], "float32") for _ in range(2)]
    seconds_per_byte = seconds(partial(arrays.assign, *pair), arrays.wait) / (2 * nbytes)

    cases, slowest = Cases(arrays, nbytes, given.seed), []
    print("| Call | 10th percentile | Median | 90th percentile | Slowest | Slower than the peer |")
    print("|---|--:|--:|--:|--:|--:|")
    for draw in (getattr(cases, kind) for kind in KINDS if given.only in (None, kind)):
        ratios, losses = [], []
        for case in (draw() for _ in range(given.cases)):
            result = case.call()
            moved = sum(
                a.nbytes
                for a in (case.source, *(result if isinstance(result, tuple) else [result]))
            )
            own = seconds(case.call, arrays.wait)
            ratios.append((own / (moved * seconds_per_byte), case.name))
            if case.peer:
                losses.append(own > seconds(case.peer, arrays.wait))
        spread = np.percentile([ratio for ratio, _ in ratios], PERCENTILES)
        lost = f"{sum(losses)} of {len(losses)}" if losses else "no peer"
        print("|", draw.__name__, *(f"| {ratio:.2f}" for ratio in spread), "|", lost, "|")
        slowest += sorted(ratios, reverse=True)[:SLOWEST_SHOWN]
    print(*(f"\n{ratio:6.2f}  {name}" for ratio, name in slowest))


if __name__ == "__main__":
    main()
