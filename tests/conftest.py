import atexit
import os
import shutil
import sys
import tempfile
import zlib

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, is_hypothesis_test, seed, settings
from support.backends import (
    CPU_BACKENDS,
    CUDA_BACKENDS,
    ISA_BACKENDS,
    METAL_BACKEND,
    skip_unless,
    use_backend,
)
from support.build import build_fake_gpu

# HYPOTHESIS_PROFILE=deep is for hunting faults: many more examples, and fresh ones each time.
_lenient = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_lenient)
settings.register_profile("brief", max_examples=30, derandomize=True, **_lenient)
settings.register_profile("small", settings.get_profile("brief"))  # See support/arrays.py.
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
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("it needs a POSIX system")
    if item.get_closest_marker("numpy_2_6"):
        skip_unless(hasattr(np, "top_k"), "numpy-2.6", "it needs NumPy 2.6")
    if is_hypothesis_test(item.function) and settings().derandomize:
        seed(zlib.crc32(item.name.encode()))(item.function)  # Each backend gets other cases.


@pytest.fixture(params=ISA_BACKENDS)
def isa(request):
    yield from use_backend(f"{request.param}-1")


@pytest.fixture(params=CPU_BACKENDS)
def cpu(request):
    yield from use_backend(request.param)


@pytest.fixture(params=[*CPU_BACKENDS, *CUDA_BACKENDS])
def cpu_or_cuda(request):
    yield from use_backend(request.param)


@pytest.fixture(params=[*CPU_BACKENDS, *CUDA_BACKENDS, METAL_BACKEND])
def backend(request):
    yield from use_backend(request.param)


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Calls `make(folder)` in one of the worker processes. All get the path that it returns."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    def build(make):
        folder, link = shared / make.__name__, shared / f"{make.__name__}.link"
        with FileLock(f"{folder}.lock"):
            if not link.exists():
                folder.mkdir(exist_ok=True)
                link.symlink_to(make(folder))
        return link.resolve()

    return build


@pytest.fixture(scope="session")
def plugin(build_once):
    """A GPU library that runs on the CPU."""
    if sys.platform == "win32":
        pytest.skip("Windows has no GPU library")
    return build_once(build_fake_gpu)
