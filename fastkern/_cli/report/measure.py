"""Checks each contender's result, and then times it."""

import datetime
import platform
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastkern as fk
from fastkern._cli.report import limits, peers
from fastkern._cli.report.cases import Function, Operation, size_label
from fastkern._cli.report.contenders import PEERS
from fastkern._cli.report.schema import Result, Timing
from fastkern._cli.report.text import printable
from fastkern._cli.timing import sample_seconds
from fastkern._core import runtime
from fastkern._core.system import cpu_name

_SECONDS_PER_CONTENDER = 0.04


def describe_machine() -> dict[str, str]:
    info, python = fk.info(), platform.python_version()
    kind = "metal" if platform.system() == "Darwin" else "cuda"
    found = (
        f"{peer.name} {getattr(module, '__version__', '')}"
        for key, peer in PEERS.items()
        if (module := peers.load(key))
    )
    machine = {
        "date": datetime.date.today().isoformat(),
        "cpu": f"{cpu_name()}, {info.isa}, {info.threads} threads",
        "gpu": ", ".join(map(str, info.gpus)) or f"none ({info.missing[kind]})",
        "system": platform.platform(),
        "versions": f"fastkern {info.version}, Python {python}, NumPy {np.__version__}",
        "peers": ", ".join(found) or "none installed",
    }
    return {name: printable(text) for name, text in machine.items()}


def _on_host(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple) else [result]
    return [
        part.to_numpy() if isinstance(part, fk.DeviceArray) else np.asarray(part) for part in parts
    ]


class _Case:
    """One input, the right result for it, and the buffer that contenders write to."""

    def __init__(self, x: NDArray[Any], reference: Function, out_dtype: str | None = None) -> None:
        self.x, self.out = x, np.ones(x.shape, out_dtype or x.dtype)
        self.want = _on_host(reference(x, np.empty_like(self.out)))

    def _check_and_time(
        self, call: Callable[[], object], wait: Callable[[], object] = int
    ) -> Timing:
        start = time.perf_counter()
        result = call()
        wait()
        first_seconds = time.perf_counter() - start
        got = _on_host(result)
        is_right = len(got) == len(self.want) and all(map(np.array_equal, got, self.want))
        samples = sample_seconds(call, _SECONDS_PER_CONTENDER, wait, first_seconds)
        return Timing(samples[0], statistics.median(samples), is_right)

    def time(self, function: Function) -> Timing:
        self.out.fill(77)  # so that no contender passes on the work of the one before
        return self._check_and_time(partial(function, self.x, self.out))

    def time_fastkern(self, function: Function, **settings: Any) -> Timing:
        with fk.config(**settings):
            return replace(self.time(function), route=str(fk.last_route()))

    def time_resident(self, function: Function) -> Timing:
        self.out.fill(77)
        call = partial(function, fk.copy(fk.wrap(self.x)), fk.to_device(self.out))
        return self._check_and_time(call, wait=fk.to_device([0]).to_numpy)


def _time_cpu(operation: Operation, case: _Case) -> dict[str, Timing]:
    rivals = {"numpy": operation.numpy, **operation.peers()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        timings = {key: case.time(function) for key, function in rivals.items()}
    return timings | {
        "scalar": case.time_fastkern(operation.fastkern, device="cpu", isa="scalar", threads=1),
        "simd": case.time_fastkern(operation.fastkern, device="cpu", threads=1),
        "threads": case.time_fastkern(operation.fastkern, device="cpu"),
    }


def _time_gpu(function: Function, case: _Case, device: Any) -> dict[str, Timing]:
    with_transfers = case.time_fastkern(function, device=device)
    with fk.config(device=device):
        tries = [runtime.time_gpu(lambda: function(case.x, case.out)) for _ in range(2)]
    return {
        "gpu": replace(with_transfers, phases=min(tries, key=sum)),
        "resident": case.time_resident(function),
    }


def _time_cpu_limits(by_numpy: Function, by_fastkern: Function, case: _Case) -> dict[str, Timing]:
    """On one thread, NumPy's pass is the faster on some machines and fastkern's on others."""
    one_thread = [case.time(by_numpy), case.time_fastkern(by_fastkern, device="cpu", threads=1)]
    return {
        "limit": min(one_thread, key=lambda timing: timing.best),
        "threads limit": case.time_fastkern(by_fastkern, device="cpu"),
    }


def measure(operation: Operation, shape: tuple[int, ...]) -> Result:
    case = _Case(operation.make_input(shape), operation.numpy, operation.out_dtype)
    numpy_limit, fastkern_limit = (partial(limits.BY_KIND[operation.limit], by) for by in (np, fk))
    limit_case = _Case(limits.make_words((case.x.nbytes + case.out.nbytes) // 2), numpy_limit)
    timings = _time_cpu(operation, case) | _time_cpu_limits(numpy_limit, fastkern_limit, limit_case)
    declined = ""
    if gpus := fk.info().gpus:
        try:
            timings |= _time_gpu(operation.fastkern, case, gpus[0].device.partition(":")[0])
            timings["gpu limit"] = limit_case.time_resident(fastkern_limit)
        except (MemoryError, RuntimeError) as error:
            declined = printable(str(error))
    timings["auto"] = case.time_fastkern(operation.fastkern, device="auto")
    size = size_label(shape)
    return Result(operation.name, size, case.x.nbytes, operation.limit, timings, declined)
