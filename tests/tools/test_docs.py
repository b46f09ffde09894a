"""The manual and the docstrings: their examples run, and they cover the whole interface."""

import doctest
import inspect
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.backends import require_module

import fastkern as fk
from fastkern._core.errors import GpuUnsupportedError

ROOT = Path(__file__).parents[2]
FUNCTIONS = [name for name in fk.__all__ if name.islower() and callable(getattr(fk, name))]
FUNCTIONS += ["torch.fwht", "torch.ifwht", "torch.hadamard_transform"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MATRIX = re.findall(
    r"^\| (\w+) \| ((?:CPU|refused).*) \|$",
    (ROOT / "docs/reference/support-matrix.md").read_text(),
    re.MULTILINE,
)


def public_function(name):
    if not name.startswith("torch."):
        return getattr(fk, name)
    require_module("torch")
    return getattr(require_module("fastkern.torch"), name.removeprefix("torch."))


def run_examples(text, source):
    for framework in re.findall(r"import (torchao|torch|jax|mlx)", text):
        require_module(framework)
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "fk": fk}, source, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_describes_each_parameter_and_its_example_runs(name):
    function = public_function(name)
    text = inspect.getdoc(function)
    described = re.findall(r"^\**(\w+)(?: : .*)?\n    \S", text, re.MULTILINE)
    assert set(inspect.signature(function).parameters) <= set(described)
    assert re.search(r"^(Returns|Yields)\n-+\n.*^See Also\n", text, re.MULTILINE | re.DOTALL)
    run_examples(text, name)


# torchao has such a sequence, and Python warns of it if that package has no bytecode yet.
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text()], ids=lambda page: page.stem
)
def test_examples_of_a_page_run(page):
    run_examples(page.read_text().replace("```", ""), page.name)


def test_reference_page_has_every_public_name():
    page = (ROOT / "docs/reference/api.md").read_text()
    assert [name for name in fk.__all__ if not re.search(rf"fastkern\.{name}\b", page)] == []


def test_readme_links_to_every_page_and_to_nothing_missing():
    links = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", PAGES[0].read_text())}
    assert all(link.exists() for link in links)
    assert {page for page in PAGES if page.parent.parent == ROOT / "docs"} <= links


def test_support_matrix_has_a_row_for_each_dtype():
    table = (ROOT / "src/core/dtypes.def").read_text()
    assert [name for name, _ in MATRIX] == re.findall(r'^FK_DTYPE\(\w+, +"(\w+)"', table, re.M)


@pytest.mark.parametrize(("name", "cells"), MATRIX, ids=[name for name, _ in MATRIX])
def test_support_matrix_names_the_backends_that_run(backend, name, cells):
    dtype = {"datetime64": "M8[s]", "void": "S3"}.get(name) or getattr(ml_dtypes, name, name)
    a = np.ones((2, 4), np.int8).astype(dtype)
    label = {"cuda": "CUDA", "metal": "Metal"}.get(backend.name, "CPU")
    device = "cpu" if label == "CPU" else backend.name
    target = {"complex64": "c16", "complex128": "c8", "int8": "f4"}.get(name, "i1")
    functions = (fk.fwht, fk.argmax, fk.copy, lambda a: fk.astype(a, target))
    functions += (lambda a: fk.top_k(a, 2), lambda a: fk.quantize(a, "int8"))
    for function, cell in zip(functions, cells.split(" | "), strict=True):
        try:
            with fk.config(device=device):
                function(a)
            outcome = {"numpy": "NumPy", backend.name: label}.get(
                fk.last_route().backend, "declined"
            )
        except GpuUnsupportedError:
            outcome = "declined"
        except TypeError:
            outcome = "refused"
        has_kernels = cell.startswith("CPU")
        assert outcome == ((label if label in cell else "declined") if has_kernels else cell)
