"""The backends that a test can run on, each asserting that it ran the call."""

import importlib.util
import os
from contextlib import contextmanager

import numpy as np
import pytest

import fastkern as fk
from fastkern._core import runtime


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
            assert fk.last_route().backend == self.name, fk.last_route()
            return result

        return call


class WrappingBackend(Backend):
    """The same on the GPU. Arrays are wrapped, so the kernels meet exactly the tests' layouts."""

    def __getattr__(self, name):
        function = super().__getattr__(name)

        def call(*args, **kwargs):
            originals, inner = {}, args[0].__name__ if name == "batch" else name

            def there(value):
                if name == "batch" and type(value) is list:
                    return list(map(there, value))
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
    """What Metal declines goes to the CPU, so that the rest of a test still runs. test_metal.py
    pins down which calls those are."""

    def __getattr__(self, name):
        function = super().__getattr__(name)

        def call(*args, **kwargs):
            try:
                return function(*args, **kwargs)
            except RuntimeError as error:
                if "cannot be used: Metal" not in str(error):
                    raise
            with fk.config(device="cpu"):
                return getattr(fk, name)(*args, **kwargs)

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
    },
}
CPU_BACKENDS = [f"{isa}-{threads}" for isa in ISAS for threads in THREADS]


def require_gpu(kind="cuda"):
    skip_unless(kind not in fk.info().missing, kind, fk.info().missing.get(kind))


def require_module(name):
    skip_unless(importlib.util.find_spec(name), name, f"{name} is not installed")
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
