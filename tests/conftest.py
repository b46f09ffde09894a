import atexit
import os
import shutil
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from support.backends import CPU_BACKENDS, ISAS, use_backend
from support.build import NATIVE, build, plain_core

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
    return build(library, [NATIVE / "fake_gpu_plugin.c", *plain_core()], "-fvisibility=hidden")
