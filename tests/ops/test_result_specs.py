"""What an operation predicts without data has to be what NumPy's conventions give."""

import numpy as np
import pytest
from support.arrays import FLOAT8S

import fastkern as fk
from fastkern._driver.driver import bind

SHAPE = (2, 4, 8)


@pytest.mark.parametrize(
    ("function", "dtype", "options", "want"),
    [
        (fk.argmax, "f4", {}, [("intp", ())]),
        (fk.max, "u1", {"axis": (0, -1), "keepdims": True}, [("u1", (1, 4, 1))]),
        (fk.min_with_index, "f2", {"axis": 1}, [("f2", (2, 8)), ("intp", (2, 8))]),
        (fk.absmax, ">i2", {"axis": 0}, [("u2", (4, 8))]),
        (fk.argmin, "f4", {"axis": (2, 0)}, [("intp", (4,))]),
        (fk.fwht, "i2", {"n": 16, "axis": 1}, [("i8", (2, 16, 8))]),
        (fk.fwht, "i2", {"signs": [0.5] * 8}, [("f8", SHAPE)]),
        (fk.ifwht, "?", {}, [("f8", SHAPE)]),
        (fk.fwhtn, "c8", {"s": (-1, 2)}, [("c8", (2, 4, 2))]),
        (fk.fwht, FLOAT8S[1], {}, [("f4", SHAPE)]),
        (fk.copy, "M8[s]", {}, [("M8[s]", SHAPE)]),
        (fk.asfortranarray, "u1", {"dtype": "f4"}, [("f4", SHAPE)]),
    ],
)
def test_specs_and_results_agree(function, dtype, options, want):
    want = [(np.dtype(name), shape) for name, shape in want]
    specs = bind(function, **options).result_specs(3, np.dtype(dtype))
    assert [(spec.dtype, spec.shape(SHAPE)) for spec in specs] == want
    results = function(np.ones(SHAPE, dtype), **options)
    results = results if isinstance(results, tuple) else [results]
    assert [(result.dtype, result.shape) for result in results] == want


@pytest.mark.parametrize(("axis", "shape"), [(-2, (2, 3, 8)), (None, (3,))])
def test_specs_of_top_k(axis, shape):
    specs = bind(fk.top_k, 3, axis=axis).result_specs(3, np.dtype("f2"))
    assert [(spec.dtype, spec.shape(SHAPE)) for spec in specs] == [("f2", shape), (np.intp, shape)]


@pytest.mark.parametrize(
    ("name", "options", "want"),
    [
        ("int8", {}, [("i1", (3, 96)), ("f4", (3, 1))]),
        ("sign", {}, [("u1", (3, 12)), ("f4", (3, 0))]),
        ("nvfp4", {"swizzle": True}, [("u1", (3, 48)), ("u1", (1024,)), ("f4", ())]),
    ],
)
def test_specs_of_quantize(name, options, want):
    specs = bind(fk.quantize, name, **options).result_specs(2, np.dtype("f2"))
    assert [(spec.dtype, spec.shape((3, 96))) for spec in specs] == want


def test_sizes_pass_through_without_becoming_integers():
    (spec,) = bind(fk.argmax, 1).result_specs(3, np.dtype("f4"))
    assert spec.shape(("batch", "time", "vocabulary")) == ("batch", "vocabulary")


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (fk.argmax, {"axis": 3}, np.exceptions.AxisError),
        (fk.fwht, {"axis": -4}, np.exceptions.AxisError),
        (fk.fwht, {"dtype": "i4"}, TypeError),
        (fk.fwht, {"norm": "both"}, ValueError),
        (fk.copy, {"order": "Z"}, ValueError),
    ],
)
def test_bad_arguments_are_refused_without_data(function, options, error):
    with pytest.raises(error):
        bind(function, **options).result_specs(3, np.dtype("f4"))
