"""Runs jax_transformations.py on two CPU devices, and on CUDA."""

from pathlib import Path

import pytest
from support.backends import require_gpu, require_module
from support.interpreters import python


@pytest.mark.parametrize("platform", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_every_function_under_every_transformation(platform):
    require_module("jax")
    if platform == "cuda":
        require_gpu()
    python(
        *("-m", "pytest", "-q", "-p", "no:cacheprovider"),
        Path(__file__).with_name("jax_transformations.py"),
        JAX_PLATFORMS=platform,
        XLA_FLAGS="--xla_force_host_platform_device_count=2",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
