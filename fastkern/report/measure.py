"""Checks each contender's result, and then times it."""

import datetime
import platform
import statistics
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import fastkern as fk
from fastkern import _runtime
from fastkern._hardware import cpu_name
from fastkern._stopwatch import sample_seconds
from fastkern.report import peers
from fastkern.report.cases import Function, Operation, size_label
from fastkern.report.run import Result, Timing

_SECONDS_PER_CONTENDER = 0.04


def describe_machine() -> dict[str, str]:
    info, python = fk.info(), platform.python_version()
    kind = "metal" if platform.system() == "Darwin" else "cuda"
    found = (
        f"{name} {getattr(module, '__version__', '')}"
        for name in peers.NAMES
        if (module := peers.load(name))
    )
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": f"{cpu_name()}, {info.isa}, {info.threads} threads",
        "gpu": ", ".join(map(str, info.gpus)) or f"none ({info.missing[kind]})",
        "system": platform.platform(),
        "versions": f"fastkern {info.version}, Python {python}, NumPy {np.__version__}",
        "peers": ", ".join(found) or "none installed",
    }


def _on_host(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple) else [result]
    return [
        part.to_numpy() if isinstance(part, fk.DeviceArray) else np.array(part) for part in parts
    ]


def _time(call: Callable[[], object], wait: Callable[[], object] = int) -> Timing:
    samples = sample_seconds(call, _SECONDS_PER_CONTENDER, wait)
    return Timing(samples[0], statistics.median(samples), True)


class _Race:
    """One operation on one input."""

    def __init__(self, operation: Operation, shape: tuple[int, ...]) -> None:
        self.operation, self.x = operation, operation.make_input(shape)
        self.out = np.ones(self.x.shape, self.x.dtype)
        self.want = _on_host(operation.numpy(self.x, self.out))

    def enter(
        self, function: Function, x: Any, out: Any, wait: Callable[[], object] = int
    ) -> Timing:
        self.out.fill(77)  # so that no contender passes on the work of the one before
        got = _on_host(function(x, out))
        is_right = len(got) == len(self.want) and all(map(np.array_equal, got, self.want))
        return replace(_time(lambda: function(x, out), wait), is_right=is_right)

    def enter_ours(self, **settings: Any) -> Timing:
        with fk.config(**settings):
            timing = self.enter(self.operation.fastkern, self.x, self.out)
        return replace(timing, route=str(fk.last_route()))

    def limit(self, library: Any, x: Any, out: Any, wait: Callable[[], object] = int) -> Timing:
        """A plain copy or read of as many bytes. `x` and `out` are those bytes."""
        return _time(
            lambda: library.copyto(out, x) if self.operation.limit == "copy" else library.max(x),
            wait,
        )

    def on_cpu(self) -> dict[str, Timing]:
        rivals = {"numpy": self.operation.numpy, **self.operation.peers()}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            timings = {
                name: self.enter(function, self.x, self.out) for name, function in rivals.items()
            }
        timings["scalar"] = self.enter_ours(device="cpu", isa="scalar", threads=1)
        timings["simd"] = self.enter_ours(device="cpu", threads=1)
        timings["threads"] = self.enter_ours(device="cpu")
        timings["limit"] = self.limit(np, *self._bytes())
        with fk.config(device="cpu"):
            timings["threads limit"] = self.limit(fk, *self._bytes())
        return timings

    def on_gpu(self, device: str) -> dict[str, Timing]:
        moved = self.enter_ours(device=device)
        with fk.config(device=device):
            phases = min(
                (
                    _runtime.time_gpu(lambda: self.operation.fastkern(self.x, self.out))
                    for _ in range(2)
                ),
                key=sum,
            )
        there, wait = fk.copy(fk.wrap(self.x)), fk.to_device([0]).to_numpy
        self.out.fill(77)
        resident = self.enter(self.operation.fastkern, there, fk.to_device(self.out), wait)
        source, target = map(fk.to_device, self._bytes())
        return {
            "gpu": replace(moved, phases=phases),
            "resident": resident,
            "gpu limit": self.limit(fk, source, target, wait),
        }

    def _bytes(self) -> tuple[Any, Any]:
        return self.x.ravel("K").view(np.uint8), self.out.ravel().view(np.uint8)


def measure(operation: Operation, shape: tuple[int, ...]) -> Result:
    race, gpus, declined = _Race(operation, shape), fk.info().gpus, ""
    timings = race.on_cpu()
    try:
        timings |= race.on_gpu(gpus[0].device.partition(":")[0]) if gpus else {}
    except (MemoryError, RuntimeError) as error:
        declined = str(error)
    timings["auto"] = race.enter_ours(device="auto")
    return Result(
        operation.name, size_label(shape), race.x.nbytes, operation.limit, timings, declined
    )
