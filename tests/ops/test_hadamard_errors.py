import re

import numpy as np
import pytest

import fastkern as fk

X = np.arange(48, dtype=np.float32).reshape(3, 16)
READ_ONLY = np.broadcast_to(np.ones((3, 16), np.float32), (3, 16))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n": 0}, ValueError, "at least 1, not 0"),
        ({"n": -4}, ValueError, "at least 1, not -4"),
        ({"n": 16.0}, TypeError, "integer"),
        ({"n": 10**30}, ValueError, "cannot hold"),
        ({"axis": 2}, np.exceptions.AxisError, "axis 2"),
        ({"axis": 0}, ValueError, "length 3; pad with n=4"),
        ({"norm": "unit"}, ValueError, "norm must be one of"),
        ({"order": "gray"}, ValueError, "order must be one of"),
        ({"n": 12, "order": "sequency"}, ValueError, "power of two, not a length of 12"),
        ({"block": 12}, ValueError, "block=12 does not divide the axis's length 16; pad with n=24"),
        ({"block": 5}, ValueError, "no Hadamard matrix of length 5; use block=8$"),
        ({"signs": np.ones(16, bool)}, TypeError, r"np.where\(bits, -1, 1\)"),
        ({"signs": [True, False] * 8}, TypeError, r"np.where\(bits, -1, 1\)"),
        ({"order": "sequency", "matrix": fk.hadamard(4)[::-1]}, ValueError, "leave out matrix"),
        ({"order": "dyadic", "matrix": fk.hadamard(2)}, ValueError, "leave out matrix"),
        ({"block": 0}, ValueError, "block of at least 1"),
        ({"signs": np.ones(15)}, ValueError, r"length 16, not of shape \(15,\)"),
        ({"signs": np.ones((1, 16))}, ValueError, "vector"),
        ({"signs": np.ones(8), "block": 4}, ValueError, "or the block's 4"),
        ({"signs": np.ones(16, complex)}, TypeError, "real"),
        ({"scale": 1j}, TypeError, "real"),
        ({"scale": "2"}, TypeError, "real number"),
        ({"matrix": "mlx"}, ValueError, "None, 'quarot', 'kronecker' or"),
        ({"matrix": np.ones((4, 4))}, ValueError, "rows 0 and 1 are not orthogonal"),
        ({"matrix": np.eye(4)}, ValueError, "1 or -1"),
        ({"matrix": np.ones((2, 4))}, ValueError, "square"),
        ({"matrix": np.ones((2048, 2048), np.int8)}, ValueError, "order 1 to 1024"),
        ({"matrix": fk.hadamard(12)}, ValueError, r"12 \* 2\*\*k, not 16"),
        ({"dtype": np.int64}, TypeError, "needs integer input"),
        ({"dtype": np.uint8}, TypeError, "cannot give uint8"),
        ({"dtype": np.float64}, TypeError, "out has dtype float32, but the result is float64"),
        ({"n": 8}, ValueError, r"out has shape \(3, 16\), but the result has shape \(3, 8\)"),
    ],
)
@pytest.mark.parametrize("function", [fk.fwht, fk.ifwht])
def test_bad_argument_is_named_before_anything_is_written(function, options, error, message):
    out = X.copy()
    with pytest.raises(error, match=message):
        function(out, **options, out=out)
    np.testing.assert_array_equal(out, X)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (
            np.ones(17152),
            {},
            ValueError,
            "^fwht has no Hadamard matrix of length 17152; use block=256, or pad with n=17280$",
        ),
        (np.ones(5 * 17152), {"matrix": "kronecker"}, ValueError, "85760; use block=1280"),
        (np.ones(3 * 13696), {}, ValueError, 'pass matrix="kronecker", or use block=13696'),
        (np.ones((2, 0)), {}, ValueError, "axis 1, which has length 0"),
        (np.float32(1), {}, np.exceptions.AxisError, "dimension 0"),
        (np.ma.ones(4), {}, TypeError, "mask"),
        (["a", "b"], {}, TypeError, "cannot transform <U1"),
        (np.ones(4, complex), {"dtype": float}, TypeError, "imaginary"),
        ([1, 2], {"dtype": int, "norm": "ortho"}, ValueError, "neither scale nor"),
        ([1, 2], {"dtype": int, "scale": 2}, ValueError, "neither scale nor"),
        ([1, 2], {"dtype": int, "signs": [1.0, -1.0]}, TypeError, "integer input and signs"),
        (X, {"out": READ_ONLY}, ValueError, "read-only"),
        (X, {"out": X.tolist()}, TypeError, "not list"),
        (
            X,
            {"out": np.lib.stride_tricks.as_strided(X.copy(), strides=(4, 4))},
            ValueError,
            "overlap",
        ),
        (X, {"n": 2**50}, MemoryError, "allocate"),
        (X, {"n": 2**62}, ValueError, "too big"),
        (X, {"n": 10**18 + 1}, ValueError, "no Hadamard matrix"),
    ],
)
def test_bad_input_is_refused_with_its_cause(x, options, error, message):
    with pytest.raises(error, match=message):
        fk.fwht(x, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": (1, -1)}, "axis 1 twice"),
        ({"s": (4, 4), "axes": (0,)}, "s has 2 lengths, but axes has 1"),
        ({"s": (4, 4, 4)}, "out of bounds"),
        ({}, "fwhtn has no Hadamard matrix of length 3; pad to 4 with s"),
    ],
)
def test_bad_axes_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fk.fwhtn(X, **options)


@pytest.mark.parametrize("block", [None, 3, 6, 9, 12, 18])
@pytest.mark.parametrize("length", [3, 9, 18, 36, 100, 1004, 13696])
def test_each_piece_of_advice_about_a_length_gives_a_real_transform(length, block):
    x, given = np.ones(length), {"block": block}
    try:
        fk.fwht(x, **given)
    except ValueError as error:
        choices = str(error).partition(";")[2].split(", or ")
    else:
        choices = [f"block={block or length}"]
    for choice in choices:
        advised = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", choice)}
        assert advised
        assert advised.get("block") != 1
        assert fk.fwht(x, **given | advised)[0] != 0


@pytest.mark.parametrize("dtype", [bool, "u1", "u8", "U1"])
def test_hadamard_refuses_a_dtype_that_lacks_minus_one(dtype):
    with pytest.raises(TypeError, match="holds 1 and -1"):
        fk.hadamard(2, dtype)


@pytest.mark.parametrize("dtype", ["i1", "f2", ">c8", object, "U2"])
def test_hadamard_takes_any_dtype_that_holds_both_signs(dtype):
    assert np.array_equal(fk.hadamard(2, dtype), np.array([[1, 1], [1, -1]]).astype(dtype))
