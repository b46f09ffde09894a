"""For scripts that run with native/fake_gpu_plugin.c as their GPU library."""

import ctypes
import os
import warnings

import numpy as np

import fastkern as fk
from fastkern._core import cost_model, runtime

warnings.simplefilter("error")
CPU = fk.get_config().isa
SIGNAL = np.random.default_rng(0).standard_normal((64, 4096), np.float32)
with fk.config(device="cpu"):
    SPECTRUM = fk.fwht(SIGNAL)


class Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            "starts",
            "entries",
            "calls",
            "staged_bytes",
            "used_bytes",
            "max_used_bytes",
            "pins",
        )
    ]


def counts():
    return Counts.in_dll(ctypes.CDLL(os.environ["FASTKERN_GPU_LIBRARY"]), "test_plugin_counts")


def plant(fault):
    os.putenv("TEST_PLUGIN_FAULT", fault)


def favour_gpu(**changes):
    """A fast GPU that starts at once, and chunks so small that SIGNAL makes sixteen."""
    runtime.swap_thresholds({"chunk_bytes": SIGNAL.nbytes // 8})
    slow = {work: [1e6] * 5 for work in runtime.WORKLOADS} | {"copy": [1e10] * 5}
    rates = {"one_thread": slow, "all_threads": slow, "start_seconds": 0, "pin_rate": 1}
    runtime.set_rates(cost_model.DEFAULTS | rates | changes)


def backend_of_right_answer(x=SIGNAL, **options):
    assert np.array_equal(fk.fwht(x, **options), SPECTRUM)
    return fk.last_route().backend
