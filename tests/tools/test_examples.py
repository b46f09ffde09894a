"""The programs in examples/."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support.backends import require_module
from support.interpreters import python

import fastkern as fk

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "quantize_weights.py"


def figures(output, name):
    """The numbers in a format's row of a table."""
    return [
        float(text) for text in re.findall(r"\d+\.\d+", re.search(f"(?m)^{name} .*", output)[0])
    ]


@pytest.mark.parametrize("name", ["nvfp4", "sign"])
def test_example_quantises_a_file_that_the_user_names(tmp_path, name):
    weights = np.random.default_rng(0).standard_t(2, (64, 256))
    tensors = {
        "heavy": weights.astype(ml_dtypes.bfloat16),
        "odd": weights[:, :100].copy(),
        "steps": np.arange(3),
        "zeros": np.zeros((2, 128), "f4"),
    }
    safetensors.numpy.save_file(tensors, tmp_path / "own")
    output = python(
        EXAMPLE, tmp_path / "own", "--format", name, "--output", tmp_path / "new"
    ).stdout
    plain, rotated = figures(output, "int8")[:2]
    assert rotated < 0.7 * plain
    assert "2 matrices" in output
    stored = safetensors.numpy.load_file(tmp_path / "new")
    assert np.array_equal(
        stored["codes/heavy"], fk.quantize(tensors["heavy"], name, rotate=64).codes
    )
    assert np.array_equal(stored["plain/odd"], tensors["odd"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "cannot read missing"),
        (["text"], "cannot read text"),
        (["vector"], "no floating matrix"),
        (["vector", "--output", "text"], "must name a new file"),
    ],
)
def test_example_names_what_is_wrong_with_a_file(tmp_path, arguments, message):
    (tmp_path / "text").write_text("weights")
    safetensors.numpy.save_file({"bias": np.ones(64)}, tmp_path / "vector")
    done = subprocess.run(
        [sys.executable, EXAMPLE, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert message in done.stderr.splitlines()[-1]
    assert (tmp_path / "text").read_text() == "weights"


@pytest.mark.slow
def test_rotation_lowers_the_integer_formats_error_on_a_real_model():
    """It downloads the model, 270 MB, on the first run."""
    output = python(EXAMPLE).stdout
    assert f"211 matrices, with 134,479,872 weights, on {fk.info().isas[-1]}" in output
    for name in ("int8", "int4"):
        plain, rotated = figures(output, name)[:2]
        assert rotated < plain < {"int8": 0.02, "int4": 0.2}[name]
    assert output.endswith("read the same values back.\n")


def test_search_finds_more_neighbours_with_more_bits_and_with_rotation():
    output = python(ROOT / "examples" / "nearest_neighbours.py").stdout
    int8, int4, sign = (figures(output, name) for name in ("int8", "int4", "sign"))
    assert 1 >= int8[1] > 0.95 > int4[1] > int4[0] > sign[0] > 0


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


@pytest.mark.slow
def test_a_rotated_layer_trains_to_a_lower_error():
    require_module("torch")
    output = python(ROOT / "examples" / "train_rotated_layer.py").stdout
    assert figures(output, "rotated")[0] < 0.2 * figures(output, "plain")[0] < 0.1
