"""Fresh interpreters, for what is decided once per process."""

import os
import subprocess
import sys
import textwrap

TESTS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def python(*arguments, cwd=None, status=0, **variables):
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("FASTKERN_", "OMP_", "PYTEST_"))
    }
    inherited["PYTHONPATH"] = os.pathsep.join(filter(None, [TESTS, os.environ.get("PYTHONPATH")]))
    environment = inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_script(script, **variables):
    """Runs it with `np` and `fk` imported. It must exit with status 0."""
    return python(
        "-c", "import numpy as np, fastkern as fk\n" + textwrap.dedent(script), **variables
    )


def run_with_gpu(script, library, **variables):
    """The same, with that GPU library, and pytest and everything of fake_gpu.py imported."""
    prelude = "import pytest\nfrom support.fake_gpu import *\n"
    return run_script(prelude + textwrap.dedent(script), FASTKERN_GPU_LIBRARY=library, **variables)


def run_pytest(markers, files, **variables):
    """Runs the tests that the marker expression selects, with few examples. Some must pass."""
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-m", markers]
    done = python("-m", "pytest", *options, *files, **{"HYPOTHESIS_PROFILE": "brief"} | variables)
    assert " passed" in done.stdout
