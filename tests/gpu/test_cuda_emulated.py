"""The CUDA library's planners and kernels, compiled for the host. No GPU is needed."""

import subprocess
import sys

import pytest
from support.backends import skip_unless
from support.build import NATIVE
from support.cuda_emulator import build_emulated_cuda, compiler, has_toolkit
from support.interpreters import TESTS, run_pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def library(build_once):
    is_possible = sys.platform == "linux" and has_toolkit()
    skip_unless(is_possible, "cuda-emulator", "the emulator needs the CUDA toolkit on Linux")
    return build_once(build_emulated_cuda)


def test_planners_choose_as_they_should(library, tmp_path):
    program = tmp_path / "check_cuda_plans"
    subprocess.run(
        [*compiler(), NATIVE / f"{program.name}.cpp", library, "-o", program], check=True
    )
    done = subprocess.run([program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("architecture", "shared_kib"), [(75, 64), (80, 163)])
def test_random_calls_agree_with_the_cpu(library, architecture, shared_kib):
    run_pytest(
        "cuda",
        [f"{TESTS}/gpu/test_cuda_random.py"],
        FASTKERN_GPU_LIBRARY=library,
        FASTKERN_TEST_REQUIRE="cuda",
        FASTKERN_TEST_CASES=200,
        FASTKERN_TEST_SEED=1000 * architecture,
        FASTKERN_TEST_LARGE_ITEMS=400_000,
        EMULATOR_ARCHITECTURE=architecture,
        EMULATOR_SHARED_KIB=shared_kib,
    )
