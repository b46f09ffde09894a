"""Files that released versions wrote. Never regenerate them: add new ones beside them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastkern as fk
from fastkern._cli.main import main
from fastkern._core import cost_model
from fastkern.records import Config, Gpu, Info, Route

HERE = Path(__file__).parent
SCORES = np.array([[1, 9, 3], [7, 9, 2]], np.float32)


def unpickled(name):
    return pickle.loads((HERE / f"pickles_version_1/{name}.pickle").read_bytes())


@pytest.mark.parametrize(
    ("name", "function", "fields"),
    [
        (
            "values_and_indices",
            fk.max_with_index,
            {"values": np.float32([7, 9, 3]), "indices": np.int64([1, 0, 0])},
        ),
        ("argminmax", fk.argminmax, {"argmin": np.int64([0, 2]), "argmax": np.int64([1, 1])}),
        ("minmax", fk.minmax, {"min": np.float32(1), "max": np.float32(9)}),
    ],
)
def test_pickled_pairs_open_as_the_type_that_their_function_returns(name, function, fields):
    pair = unpickled(name)
    assert type(pair) is type(function(SCORES))
    assert pair._fields == tuple(fields)
    for field, want in fields.items():
        np.testing.assert_array_equal(getattr(pair, field), want, strict=True)


def test_pickled_records_open_with_all_their_fields():
    assert unpickled("config") == Config(3, "cpu", "scalar")
    assert unpickled("route") == Route("scalar", 1, "the device was chosen by config")
    assert unpickled("gpu") == Gpu("cuda:0", "NVIDIA H200", 150_000_000_000)
    missing = dict.fromkeys(["avx512", "neon"], "this CPU or its operating system lacks it")
    missing["cuda"] = "no NVIDIA driver is installed"
    missing["metal"] = "it needs a Mac with Apple silicon"
    assert unpickled("info") == Info("0.1.0", ("scalar", "avx2"), "scalar", 3, "cpu", (), missing)


def test_pickled_quantized_opens_with_everything_that_decoding_needs():
    q = unpickled("quantized")
    assert type(q) is fk.Quantized
    assert (q.format, q.block, q.rotate, q.matrix, q.swizzle) == ("nvfp4", 16, 16, "quarot", True)
    np.testing.assert_allclose(fk.dequantize(q), [[0] * 5 + [3] + [0] * 10], atol=1e-6)


def test_pickled_functions_open_as_the_public_functions():
    functions = unpickled("functions")
    assert len(functions) == 34
    assert all(function is getattr(fk, name) for name, function in functions.items())


def test_calibration_file_opens_with_every_stored_rate():
    content = (HERE / "calibration_version_1.json").read_bytes()
    stored = json.loads(content)
    rates = cost_model.parse(content, stored["hardware"])
    assert rates["one_thread"]["copy"][0] == 39331432853.52929
    for name, value in stored["rates"].items():
        assert value.items() <= rates[name].items() if type(value) is dict else value == rates[name]


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("report_version_1.json", ["NVIDIA H200", "fht_cpu", "743 us"]),
        ("report_version_1_cpu.json", ["AMD EPYC, avx2, 2 threads", "70.5 us"]),
    ],
)
def test_report_opens_with_its_machine_and_timings(name, texts, capsys):
    assert main(["report", "--from-json", str(HERE / name)]) == 0
    shown = capsys.readouterr().out
    results = json.loads((HERE / name).read_text())["results"]
    for text in [*texts, *(result["operation"] for result in results)]:
        assert text in shown
