"""What quantize and dequantize refuse."""

from dataclasses import replace

import numpy as np
import pytest
from support.arrays import FLOAT8S

import fastkern as fk

X = np.random.default_rng(0).standard_normal((4, 96), np.float32)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("int3", {}, ValueError, "format.*mxfp4.*int3"),
        (None, {}, ValueError, "format"),
        ("mxfp4", {"scale_rule": "up"}, ValueError, "scale_rule.*rceil.*up"),
        ("int4", {}, ValueError, "block of 128 does not divide.*96.*pad the rows to 128"),
        ("int8", {"block": 64}, ValueError, "block of 64 does not divide"),
        ("int8", {"block": 0}, ValueError, "block"),
        ("int8", {"block": -32}, ValueError, "block"),
        ("int8", {"block": 2**70}, ValueError, "block"),
        ("int8", {"block": 32.0}, TypeError, "integer"),
        ("int4", {"block": 3}, ValueError, "must be even"),
        ("mxfp4", {"block": 16}, ValueError, "fixed block of 32"),
        ("sign", {"block": 16}, ValueError, "fixed block of 8"),
        ("int8", {"rotate": 64}, ValueError, "rotate=64 does not divide.*96"),
        ("int8", {"rotate": 6}, ValueError, "no Hadamard matrix of length 6"),
        ("int8", {"rotate": 0}, ValueError, "rotate"),
        ("int8", {"rotate": True}, TypeError, "length"),
        ("int8", {"signs": np.ones(96)}, ValueError, "signs needs rotate"),
        ("int8", {"matrix": "quarot"}, ValueError, "matrix needs rotate"),
        ("int8", {"rotate": 32, "signs": np.ones(48)}, ValueError, "signs.*48"),
        ("int8", {"rotate": 32, "signs": np.ones(32, "c8")}, TypeError, "signs"),
        ("int8", {"rotate": 32, "matrix": "paley"}, ValueError, "matrix"),
        ("int8", {"rotate": 32, "matrix": np.ones((4, 4))}, ValueError, "Hadamard"),
        ("nvfp4", {"scale_rule": "floor"}, ValueError, "nvfp4 takes no scale_rule"),
        ("mxfp4", {"global_scale": 1.0}, ValueError, "mxfp4 takes no global_scale"),
        ("fp8", {"swizzle": True}, ValueError, "fp8 takes no swizzle"),
        ("sign", {"swizzle": True}, ValueError, "sign takes no swizzle"),
        ("mxfp4", {"swizzle": "no"}, TypeError, "True or False"),
        ("nvfp4", {"global_scale": [1, 2]}, ValueError, "one number"),
        ("nvfp4", {"global_scale": 1j}, TypeError, "real number"),
        ("nvfp4", {"global_scale": "1"}, TypeError, "global_scale"),
    ],
)
def test_bad_options_are_named(name, options, error, message):
    for x in (X, X[:0]):
        with pytest.raises(error, match=message):
            fk.quantize(x, name, **options)


@pytest.mark.parametrize("scale", [0, -1.0, np.nan, np.inf, 1e39, 2.0**-121, np.float32([0])])
def test_a_global_scale_out_of_range_is_refused(scale):
    with pytest.raises(ValueError, match="at least 2"):
        fk.quantize(X, "nvfp4", global_scale=scale)
    with pytest.raises(ValueError, match="at least 2"):
        fk.dequantize(replace(fk.quantize(X, "nvfp4"), global_scale=scale))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "c8", "O", "U1", "M8[s]"])
def test_only_real_floats_are_quantised(dtype):
    with pytest.raises(TypeError, match="real floats"):
        fk.quantize(np.zeros(32, dtype), "int8")
    with pytest.raises(TypeError, match="real floats"):
        fk.dequantize(fk.quantize(X, "int8"), dtype)


def test_an_array_without_axes_or_with_masked_items_is_refused():
    with pytest.raises(ValueError, match="no axes"):
        fk.quantize(np.float32(1), "int8")
    with pytest.raises((TypeError, ValueError), match="mask"):
        fk.quantize(np.ma.masked_less(X, 0), "int8")


NVFP4, INT8 = fk.quantize(X, "nvfp4"), fk.quantize(X, "int8", block=32)


@pytest.mark.parametrize(
    ("q", "error", "message"),
    [
        (X, TypeError, "takes a Quantized"),
        ((INT8.codes, INT8.scales), TypeError, "takes a Quantized"),
        (fk.Quantized(INT8.codes, INT8.scales), ValueError, "format"),
        (replace(INT8, codes=INT8.codes.view("u1")), TypeError, "codes of int8 must be int8"),
        (replace(INT8, codes=INT8.codes[0, 0]), ValueError, "at least one axis"),
        (replace(INT8, codes=None), TypeError, "codes"),
        (replace(INT8, scales=INT8.scales.astype("f2")), TypeError, "must be float32"),
        (replace(INT8, scales=None), TypeError, r"needs scales of shape \(4, 3\)"),
        (replace(INT8, scales=INT8.scales[:1]), ValueError, r"\(1, 3\).*need \(4, 3\)"),
        (replace(INT8, scales=INT8.scales.T), ValueError, r"\(3, 4\).*need \(4, 3\)"),
        (replace(INT8, block=None), ValueError, r"need \(4, 1\) with block=96"),
        (replace(INT8, block=5), ValueError, "does not divide"),
        (replace(INT8, rotate=64), ValueError, "does not divide"),
        (replace(INT8, rotate=32, signs=np.ones(16)), ValueError, "signs"),
        (replace(INT8, global_scale=1.0), ValueError, "takes no global_scale"),
        (replace(NVFP4, global_scale=None), ValueError, "needs a global_scale"),
        (replace(NVFP4, swizzle=True), ValueError, r"need \(1024,\)"),
        (replace(NVFP4, format="mxfp4", block=None, global_scale=None), ValueError, "need"),
        (replace(NVFP4, scales=NVFP4.scales.view(FLOAT8S[0])), TypeError, "view their bytes"),
    ],
)
def test_parts_that_disagree_are_refused_before_out_is_written(q, error, message):
    out = X.copy()
    with pytest.raises(error, match=message):
        fk.dequantize(q, out=out)
    assert np.array_equal(out, X)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((4, 48), "f4"), ValueError, "shape"),
        (np.zeros((4, 96), "f2"), TypeError, "float32"),
        (np.broadcast_to(X, X.shape), ValueError, "read-only"),
        ([0.0], TypeError, "out"),
    ],
)
def test_an_unsuitable_out_is_refused(out, error, message):
    with pytest.raises(error, match=message):
        fk.dequantize(INT8, out=out)
