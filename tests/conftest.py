import atexit
import importlib.util
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager

import numpy as np
import pytest
from compiling import NATIVE, build, plain_core
from hypothesis import HealthCheck, settings

import fastkern as fk
from fastkern import _runtime

# HYPOTHESIS_PROFILE=deep is for hunting faults: many more examples, and fresh ones each time.
_lenient = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=150, derandomize=True, **_lenient)
settings.register_profile("brief", max_examples=40, derandomize=True, **_lenient)
settings.register_profile("deep", max_examples=3000, derandomize=False, **_lenient)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# The user's own calibration is neither read nor replaced. Downloaded models stay where they were.
os.environ.setdefault(
    "HF_HOME",
    os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "huggingface"),
)
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("it needs Linux")


def skip_unless(available, name, reason):
    """A missing backend is a skip, or an error if FASTKERN_TEST_REQUIRE lists it."""
    if available:
        return
    if name in os.environ.get("FASTKERN_TEST_REQUIRE", "").split(","):
        pytest.fail(f"{name} is required, but {reason}")
    pytest.skip(reason)


@contextmanager
def thresholds(**changes):
    previous = _runtime.swap_thresholds(changes)
    try:
        yield
    finally:
        _runtime.swap_thresholds(previous)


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
    2: {"grain_bytes": 1, "hinted_bytes": 0},
    7: {
        "grain_bytes": 1,
        "hinted_bytes": 0,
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
    skip_unless(name in _runtime.available_isas(), name, f"this CPU lacks {name}")
    with (
        fk.config(isa=name, device="cpu", threads=int(threads)),
        thresholds(**THREADS[int(threads)]),
    ):
        yield Backend(name)


@pytest.fixture(params=ISAS)
def isa(request):
    yield from use_backend(f"{request.param}-1")


@pytest.fixture(params=CPU_BACKENDS)
def cpu(request):
    yield from use_backend(request.param)


@pytest.fixture(params=[*CPU_BACKENDS, "cuda", "cuda-offload", "metal"])
def backend(request):
    yield from use_backend(request.param)


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    """A GPU library that runs on the CPU."""
    library = tmp_path_factory.mktemp("plugin") / "libtest.so"
    return build(library, [NATIVE / "cpu_plugin.c", *plain_core()], "-fvisibility=hidden")
