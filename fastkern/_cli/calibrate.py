"""Measures this machine's rates for the cost model."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastkern as fk
from fastkern._cli.files import write_atomically
from fastkern._cli.report.text import printable
from fastkern._cli.timing import sample_seconds
from fastkern._core import cost_model, gpu_loader, runtime
from fastkern._core.cost_model import DEFAULTS, FORMAT_VERSION, SIZES
from fastkern._core.system import fingerprint

_Vector = NDArray[np.float32]
_CALLS: dict[str, Callable[[_Vector, _Vector], object]] = {
    "short_transform": lambda x, out: fk.fwht(x, block=128, out=out),
    "long_transform": lambda x, out: fk.fwht(x, out=out),
    "reduction": lambda x, out: fk.argmax(x),
    "copy": lambda x, out: fk.copyto(out, x),
}


def _seconds(call: Callable[..., object], *arguments: Any) -> float:
    return sample_seconds(lambda: call(*arguments), 0.05)[0]


def _cpu_rates(x: _Vector, out: _Vector, threads: int) -> dict[str, list[float]]:
    with fk.config(device="cpu", threads=threads):
        return {
            work: [
                size / _seconds(_CALLS[work], x[: size // 4], out[: size // 4]) for size in SIZES
            ]
            for work in runtime.WORKLOADS
        }


def _cuda_rates(x: _Vector, out: _Vector) -> dict[str, float]:
    """Nothing where there is no CUDA GPU: Metal is timed on its first large call."""
    start = time.perf_counter()
    if not any(gpu.device.startswith("cuda") for gpu in fk.info().gpus):
        return {}
    with fk.config(device="cuda"):
        fk.fwht(x[:64], out=out[:64])
        rates = {
            "start_seconds": time.perf_counter() - start,
            "call_seconds": _seconds(_CALLS["long_transform"], x[:64], out[:64]),
        }
    x = x[: x.size // 4]
    locked, there, peak = fk.pinned_empty(x.shape, x.dtype), fk.to_device(x), fk.to_device(x[:1])
    locked[...] = x
    kernel = sample_seconds(lambda: fk.fwht(there, norm="ortho", out=there), 0.05, peak.to_numpy)[0]
    rows = x.reshape(-1, 1024)[:, :-1]  # which has gaps, and so is staged
    with fk.config(device="cuda"):
        rates["staging_rate"] = rows.nbytes / _seconds(fk.argmax, rows)
    return rates | {
        "link_rate": x.nbytes / _seconds(fk.copyto, there, locked),
        "pin_seconds": _seconds(fk.wrap, x[:64]),
        "pin_rate": x.nbytes / _seconds(fk.wrap, x),
        "kernel_rate": x.nbytes / kernel,
    }


def store(rates: dict[str, Any]) -> None:
    path = Path(cost_model.path())
    path.parent.mkdir(parents=True, exist_ok=True)
    content = {
        "format_version": FORMAT_VERSION,
        "hardware": fingerprint(),
        "settings": {"threads": fk.get_config().threads, "gpu_library": gpu_loader.chosen_name()},
        "rates": rates,
    }
    write_atomically(path, json.dumps(content, indent=1))


def calibrate() -> None:
    """Measure, print and store the rates."""
    isa, widest = fk.get_config().isa, runtime.available_isas()[-1]
    if isa != widest:
        raise ValueError(
            f"rates of the {isa} kernels would mislead every process that uses {widest}, the "
            "default; unset FASTKERN_ISA to calibrate"
        )
    x = np.resize(np.random.default_rng(0).standard_normal(2**20, np.float32), SIZES[-1] // 4)
    out, rates = x.copy(), dict(DEFAULTS)
    print(f"{'GB/s at':30}", *(f"{size >> 20:4} MiB" for size in SIZES))
    for name, threads in (("one_thread", 1), ("all_threads", fk.get_config().threads)):
        rates[name] = _cpu_rates(x, out, threads)
        for work, row in rates[name].items():
            print(
                f"{f'{work}, {name}'.replace('_', ' '):30}",
                *(f"{rate / 1e9:8.1f}" for rate in row),
                flush=True,
            )
    measured = _cuda_rates(x, out)
    for name, value in measured.items():
        print(f"{'GPU ' + name.replace('_', ' '):30} {value:8.3g}")
    if not measured:
        print("There is no CUDA GPU, so its rates keep their defaults.")
    store(rates | measured)
    print(printable(f"Stored in {cost_model.path()}"))
