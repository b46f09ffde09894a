"""The programs in examples/."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support.interpreters import python

import fastkern as fk

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "rotate_weights.py"


def test_example_rotates_a_file_that_the_user_names(tmp_path):
    weights = np.random.default_rng(0).standard_t(2, (64, 256))
    tensors = {
        "heavy": weights.astype(ml_dtypes.bfloat16),
        "odd": weights[:, :100].copy(),
        "bias": weights[0],
        "zeros": np.zeros((2, 128), "f4"),
    }
    safetensors.numpy.save_file(tensors, tmp_path / "own.safetensors")
    lines = python(EXAMPLE, tmp_path / "own.safetensors").stdout
    before, after = map(float, re.search(r"heavy .* (0\.\d+) +(0\.\d+)", lines).groups())
    assert after < 0.7 * before
    assert "2 matrices" in lines


@pytest.mark.slow
def test_example_lowers_the_rounding_error_of_a_real_model():
    """It downloads the model, 90 MB, on the first run."""
    lines = python(EXAMPLE).stdout
    row = r"encoder\.layer\.5\.output\.dense\.weight .* 0\.2065 +0\.1470 +(\w+)"
    assert re.search(row, lines)[1] == fk.info().isas[-1]


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("decoding", "The same as NumPy's"),
        ("hadamard_sketch", "The sketched residual is 1.0"),
        ("image_layouts", "The same as NumPy's"),
    ],
)
def test_other_examples_check_their_own_results(name, last_line):
    assert python(ROOT / "examples" / f"{name}.py").stdout.splitlines()[-1].startswith(last_line)
