"""The command line, the example and the examples in the documentation."""

import doctest
import re
from functools import wraps
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support.backends import require_module
from support.interpreters import python

import fastkern as fk
from fastkern._cli.main import main

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "rotate_weights.py"
FUNCTIONS = [name for name in fk.__all__ if name.islower() and callable(getattr(fk, name))]


def test_info_names_every_backend():
    lines = python("-m", "fastkern", "info").stdout
    assert f"fastkern {fk.__version__}" in lines
    assert all(
        backend in lines for backend in ("scalar", "avx2", "avx512", "neon", "cuda", "metal")
    )


def test_selftest_passes_here_and_fails_on_a_wrong_kernel(monkeypatch, capsys):
    assert main(["selftest"]) == 0
    assert re.search(
        rf"{fk.info().isas[-1]} +\d+ passed, 0 declined, 0 failed", capsys.readouterr().out
    )
    right = fk.argmin
    monkeypatch.setattr(
        fk, "argmin", wraps(right)(lambda *args: right(*args) + (fk.get_config().isa != "scalar"))
    )
    assert main(["selftest"]) == 1
    assert "argmin uint8 (300, 7), axis 0: wrong result" in capsys.readouterr().out


@pytest.mark.parametrize(
    "source",
    [*FUNCTIONS, "README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))],
)
def test_documented_examples(source):
    is_page = source.endswith(".md")
    text = (
        (ROOT / source).read_text().replace("```", "") if is_page else getattr(fk, source).__doc__
    )
    if is_page and ">>>" not in text:
        pytest.skip("the page has no Python examples")
    if "import torch" in text:
        require_module("torch")
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "fk": fk}, source, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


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


def test_example_lowers_the_rounding_error_of_a_real_model():
    """It downloads the model, 90 MB, on the first run."""
    lines = python(EXAMPLE).stdout
    row = r"encoder\.layer\.5\.output\.dense\.weight .* 0\.2065 +0\.1470 +(\w+)"
    assert re.search(row, lines)[1] == fk.info().isas[-1]


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("greedy_decoding", "The same as NumPy's"),
        ("hadamard_sketch", "The sketched residual is 1.0"),
        ("image_layouts", "The same as NumPy's"),
    ],
)
def test_other_examples_check_their_own_results(name, last_line):
    assert python(ROOT / "examples" / f"{name}.py").stdout.splitlines()[-1].startswith(last_line)


def test_reference_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in fk.__all__ if not re.search(rf"`(fk\.)?{name}\b", page)] == []
