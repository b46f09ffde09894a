"""The backends that a test can run on, each asserting that it ran the call."""

import dataclasses
import importlib.util
import os
from contextlib import contextmanager

import hypothesis
import numpy as np
import pytest

import fastkern as fk
from fastkern._core import runtime
from fastkern._core.errors import GpuUnsupportedError


def skip_unless(available, name, reason):
    """A missing backend is a skip, or an error if FASTKERN_TEST_REQUIRE lists it."""
    if available:
        return
    if name in os.environ.get("FASTKERN_TEST_REQUIRE", "").split(","):
        pytest.fail(f"{name} is required, but {reason}")
    pytest.skip(reason)


@contextmanager
def thresholds(**changes):
    previous = runtime.swap_thresholds(changes)
    try:
        yield
    finally:
        runtime.swap_thresholds(previous)


class Backend:
    """fastkern's functions, each asserting that this backend ran the call."""

    def __init__(self, name):
        self.name = name

    def __getattr__(self, name):
        function = getattr(fk, name)

        def call(*args, **kwargs):
            fk.argmax([0])  # so that a stale route cannot pass
            result = function(*args, **kwargs)
            route = fk.last_route()
            had_no_work = route.reason.endswith(" already")
            assert route.backend == (self.idle_name() if had_no_work else self.name), route
            return result

        return call

    def idle_name(self):
        """The backend that a call with nothing to do reports: that of the data's device."""
        return fk.get_config().isa


def map_parts(function, q):
    parts = ("codes", "scales", "global_scale")
    return dataclasses.replace(q, **{part: function(getattr(q, part)) for part in parts})


class WrappingBackend(Backend):
    """The same on the GPU. Arrays are wrapped, so the kernels meet exactly the tests' layouts."""

    def idle_name(self):
        return self.name

    def __getattr__(self, name):
        function = super().__getattr__(name)

        def call(*args, **kwargs):
            originals, inner = {}, args[0].__name__ if name == "batch" else name

            def there(value):
                if name == "batch" and type(value) is list:
                    return list(map(there, value))
                if type(value) is tuple:
                    return tuple(map(there, value))
                if type(value) is fk.Quantized:
                    return map_parts(there, value)
                if type(value) is not np.ndarray:
                    return value
                wrapped = fk.wrap(value)
                originals[wrapped] = value
                return wrapped

            def back(value):
                if isinstance(value, list):
                    return list(map(back, value))
                if isinstance(value, tuple):
                    return type(value)(*map(back, value))
                if type(value) is fk.Quantized:
                    return map_parts(back, value)
                if not isinstance(value, fk.DeviceArray):
                    return value
                if value in originals:
                    return originals[value]
                return value.to_numpy()[() if "max" in inner or "min" in inner else ...]

            if "out" in kwargs:
                kwargs["out"] = there(kwargs["out"])
            return back(function(*map(there, args), **kwargs))

        return call


class MetalBackend(Backend):
    """A random case that Metal lacks is rejected, so Hypothesis draws another one, and fails the
    test if it finds none. A fixed case that Metal lacks is skipped."""

    def __getattr__(self, name):
        function = super().__getattr__(name)

        def call(*args, **kwargs):
            try:
                return function(*args, **kwargs)
            except GpuUnsupportedError as error:
                if hypothesis.currently_in_test_context():
                    hypothesis.reject()
                pytest.skip(str(error))

        return call


ISAS = ["scalar", "avx2", "avx512", "neon"]
# With several threads even the smallest array is split and prefetched; with seven, streamed too.
THREADS = {
    1: {},
    2: {"grain_bytes": 1, "prefetch_bytes": 0},
    7: {
        "grain_bytes": 1,
        "prefetch_bytes": 0,
        "stream_bytes": 0,
        "scatter_bytes": 0,
        "transform_bytes": 0,
        "cast_stream_bytes": 0,
        "spread_bytes": 0,
    },
}
IS_DEEP = os.environ.get("HYPOTHESIS_PROFILE") == "deep"


def cpu_set_ups(isa):
    """Splitting is the same for every ISA, so the usual run tries two threads with one of them."""
    for threads in THREADS if IS_DEEP else (2,) if isa == "scalar" else (1, 7):
        marks = [getattr(pytest.mark, isa), *[pytest.mark.threaded] * (threads > 1)]
        yield pytest.param(f"{isa}-{threads}", marks=marks)


ISA_BACKENDS = [pytest.param(isa, marks=getattr(pytest.mark, isa)) for isa in ISAS]
CPU_BACKENDS = [set_up for isa in ISAS for set_up in cpu_set_ups(isa)]
CUDA_BACKENDS = [pytest.param(name, marks=pytest.mark.cuda) for name in ("cuda", "cuda-offload")]
METAL_BACKEND = pytest.param("metal", marks=pytest.mark.metal)


def require_gpu(kind="cuda"):
    skip_unless(kind not in fk.info().missing, kind, fk.info().missing.get(kind))


def require_module(name):
    skip_unless(importlib.util.find_spec(name.partition(".")[0]), name, f"{name} is not installed")
    return importlib.import_module(name)


def use_backend(label):
    if label == "cuda":
        require_gpu()
        yield WrappingBackend("cuda")
        return
    if label == "cuda-offload":
        require_gpu()
        with fk.config(device="cuda", threads=2), thresholds(chunk_bytes=48 << 10):
            yield Backend("cuda")
        return
    if label == "metal":
        require_gpu("metal")
        with fk.config(device="metal"):
            yield MetalBackend("metal")
        return
    name, threads = label.split("-")
    skip_unless(name in runtime.available_isas(), name, f"this CPU lacks {name}")
    with (
        fk.config(isa=name, device="cpu", threads=int(threads)),
        thresholds(**THREADS[int(threads)]),
    ):
        yield Backend(name)
