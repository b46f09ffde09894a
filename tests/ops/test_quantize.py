"""The bytes of quantize, and the values of dequantize."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from support import quantize_reference as reference
from support.arrays import (
    BFLOAT16,
    FLOAT8S,
    FLOATS,
    SIZE_DIVISOR,
    assert_only_items_written,
    assert_same,
    assert_same_bits,
    blank,
    generators,
    laid_out,
    pick,
    random_bits,
    random_shape,
)
from support.quantize_cases import draw_options, draw_values, has_base_matrix
from support.quantize_reference import (
    FORMATS,
    MX_FORMATS,
    SCALE_RULES,
    assert_same_parts,
    assert_same_values,
)

import fastkern as fk

F32 = np.float32
SCALED_FORMATS = [name for name in FORMATS if name != "sign"]
MOST_ITEMS = 100_000 // SIZE_DIVISOR


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, F32)


def check(backend, x, name, **options):
    """Compares both directions with the reference."""
    q = backend.quantize(x, name, **options)
    assert_same_parts(q, reference.quantize(x, name, **options))
    plain = reference.quantize(x, name, **options | {"swizzle": False})
    assert_same_values(backend.dequantize(q), reference.dequantize(plain))
    return q


def draw_case(rng):
    name, options, length = draw_options(rng, MOST_ITEMS)
    rows = (
        random_shape(rng, max(MOST_ITEMS * SIZE_DIVISOR // length, 1), 3)
        if rng.random() < 0.9
        else ()
    )
    return draw_values(rng, (*rows, length), options), name, options


@given(rng=generators)
def test_any_layout_and_options_give_the_references_bytes(cpu_or_cuda, rng):
    values, name, options = draw_case(rng)
    x = laid_out(rng, values)
    before = x.copy()
    got = cpu_or_cuda.quantize(x, name, **options)
    assert_same_parts(got, reference.quantize(x, name, **options))
    assert_same_bits(x, before)


@given(rng=generators)
def test_any_codes_and_scales_decode_into_any_layout(cpu_or_cuda, rng):
    values, name, options = draw_case(rng)
    plain = reference.quantize(values, name, **options | {"swizzle": False})
    if rng.random() < 0.5 and not has_base_matrix(options):
        codes, scales = (random_bits(rng, a.shape, a.dtype) for a in (plain.codes, plain.scales))
        plain = dataclasses.replace(plain, codes=codes, scales=scales)
    swizzle = options.get("swizzle", False)
    scales = reference.swizzled(plain.scales) if swizzle else plain.scales
    q = dataclasses.replace(
        plain,
        codes=laid_out(rng, plain.codes, broadcast=False),
        scales=laid_out(rng, scales, broadcast=False) if scales.size else scales,
        swizzle=swizzle,
    )
    dtype = F32 if has_base_matrix(options) else pick(rng, [*FLOATS[:3] * 2, FLOATS[3], *FLOAT8S])
    out, memory = blank(rng, values.shape, dtype)
    assert cpu_or_cuda.dequantize(q, dtype, out=out) is out
    want = reference.dequantize(plain, dtype)
    if has_base_matrix(options):
        np.testing.assert_allclose(out, want, rtol=0, atol=2e-6 * abs(want).max())
    else:
        assert_same_values(out, want)
    assert_only_items_written(out, memory)


@given(rng=generators)
def test_swapped_items_give_the_same_bytes(cpu, rng):
    values, name, options = draw_case(rng)
    with np.errstate(all="ignore"):
        x = laid_out(rng, values.astype(F32).astype(pick(rng, [">f2", ">f4", ">f8"])))
    assert_same_parts(cpu.quantize(x, name, **options), reference.quantize(x, name, **options))


@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_every_tie_goes_to_the_even_code(cpu_or_cuda, name):
    form, table = FORMATS[name], FORMATS[name].magnitudes
    ties = ((table[:-1] + table[1:]) / 2).astype(F32)
    below, above = np.arange(len(ties)), np.arange(len(ties)) + 1
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    want = np.concatenate([below, above // 2 * 2, above])
    # Each block also holds the largest code's value, which makes its scale 1.
    rows = np.full((2, len(values), 128), table[-1], F32)
    rows[0, :, 1::2], rows[1, :, 1::2] = values[:, None], -values[:, None]
    q = cpu_or_cuda.quantize(rows, name, global_scale=1.0 if name == "nvfp4" else None)
    codes = reference.unpacked(q.codes, form.bits)[..., 1::2]
    negative = -want % 2**form.bits if form.is_integer else want + 2 ** (form.bits - 1)
    assert (codes[0] == want[:, None]).all()
    assert (codes[1] == negative[:, None]).all()


# The least peak that has the scale 2, whose code is 128.
@pytest.mark.parametrize(
    ("name", "rule", "boundary"),
    [
        ("mxfp4", "rceil", np.nextafter(F32(6), F32(7))),
        ("mxfp4", "even", 7),
        ("mxfp4", "floor", 8),
        ("mxfp8", "rceil", np.nextafter(F32(448), F32(449))),
        ("mxfp8", "even", 496),
        ("mxfp8", "floor", 512),
    ],
)
def test_each_rule_changes_its_scale_at_its_boundary(cpu_or_cuda, name, rule, boundary):
    powers = np.arange(-127, 118)
    x = np.zeros((len(powers), 2, 32), F32)
    x[:, 0, 5] = np.ldexp(np.nextafter(F32(boundary), F32(0)), powers)
    x[:, 1, 30] = -np.ldexp(F32(boundary), powers)
    scales = check(cpu_or_cuda, x, name, scale_rule=rule).scales[..., 0]
    assert scales.tolist() == [[127 + power, 128 + power] for power in powers]


@pytest.mark.parametrize("name", MX_FORMATS)
@pytest.mark.parametrize("rule", SCALE_RULES)
def test_extreme_peaks_keep_a_finite_power_of_two(cpu_or_cuda, name, rule):
    info = np.finfo(F32)
    x = np.repeat(F32([[0], [info.smallest_subnormal], [info.tiny], [info.max]]), 32, 1)
    q = check(cpu_or_cuda, x, name, scale_rule=rule)
    assert q.scales[:3, 0].tolist() == [0, 0, 0]
    assert np.isfinite(cpu_or_cuda.dequantize(q)).all()


def test_every_tie_between_two_nvfp4_scales_goes_to_the_even_one(cpu_or_cuda):
    table = reference.E4M3[8:]
    x = np.repeat(F32(6 * (table[:-1] + table[1:]) / 2)[:, None], 16, 1)
    scales = check(cpu_or_cuda, x, "nvfp4", global_scale=1).scales
    assert scales[:, 0].tolist() == [code + code % 2 for code in range(8, 126)]


@pytest.mark.parametrize("name", SCALED_FORMATS)
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_only_a_block_with_a_nan_or_an_infinity_becomes_nan(cpu_or_cuda, name, bad):
    x, block = normal(3, 256), FORMATS[name].block or 256
    x[1, 130], x[1, 131] = bad, 1e30  # The large item must not reach nvfp4's global scale.
    q = check(cpu_or_cuda, x, name)
    is_bad = np.zeros(x.shape, bool)
    is_bad[1, 130 // block * block :][:block] = True
    assert not reference.unpacked(q.codes, FORMATS[name].bits)[is_bad].any()
    values = cpu_or_cuda.dequantize(q)
    assert_same(np.isnan(values), is_bad)
    assert abs(values - x)[~is_bad].max() < 1


def test_a_sign_bit_is_set_only_above_zero(cpu_or_cuda):
    x = np.tile(F32([1e-45, 0, -0.0, np.nan, np.inf, -np.inf, -1e-45, 3]), 9)
    q = cpu_or_cuda.quantize(x, "sign")
    assert (q.codes.tolist(), q.scales.shape) == ([0b10010001] * 9, (0,))
    assert cpu_or_cuda.dequantize(q)[:8].tolist() == [1, -1, -1, -1, 1, -1, -1, 1]


@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_the_lowest_float16_does_not_come_back_as_an_infinity(cpu_or_cuda, name):
    q = cpu_or_cuda.quantize(np.full((2, 128), -65504, np.float16), name)
    assert (cpu_or_cuda.dequantize(q, np.float16) == -65504).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("rotate", "step"), [(None, 1), (None, 2), (2, 1), (2**16, 1)])
def test_values_saturate_at_the_range_of_float32(cpu_or_cuda, dtype, rotate, step):
    codes, scales = np.zeros(2**16, np.uint8), np.full(2**11, 254, np.uint8)
    codes[0] = 0xFE  # This is -448, and its scale is 2**127.
    q, out = fk.Quantized(codes, scales, None, "mxfp8", rotate=rotate), np.ones(2**17, dtype)
    values = cpu_or_cuda.dequantize(q, dtype, out=out[::step][: 2**16])
    assert (values[: rotate or 1] == np.finfo(F32).min).all()
    assert not values[rotate or 1 :].any()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", [(0, 128), (3, 0, 256), (4, 0), (0,)])
def test_an_empty_array_keeps_its_shape(cpu_or_cuda, name, shape):
    swizzle = name in MX_FORMATS and len(shape) > 2
    q = cpu_or_cuda.quantize(np.empty(shape, BFLOAT16), name, rotate=32, swizzle=swizzle)
    assert q.codes.shape == (*shape[:-1], shape[-1] * FORMATS[name].bits // 8)
    assert q.scales.size == 0
    assert q.global_scale == (2.0**-120 if name == "nvfp4" else None)
    assert cpu_or_cuda.dequantize(q).shape == shape


@pytest.mark.parametrize(("rows", "length"), [(1, 32), (128, 128), (129, 160), (300, 1056)])
@pytest.mark.parametrize("name", ["mxfp8", "nvfp4"])
def test_swizzled_scales_are_padded_with_zeros(cpu_or_cuda, name, rows, length):
    q = check(cpu_or_cuda, normal(rows, length), name, swizzle=True)
    assert np.count_nonzero(q.scales) == rows * length // q.block


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "name", "options"),
    [
        ((2, 300_001), "int8", {}),
        ((2, 2**18), "fp8", {"rotate": 64}),
        ((2, 2**18), "int8", {"rotate": 2**18}),
        ((3 * 2**18,), "int8", {"rotate": 2**18}),
        ((2, 2**17), "nvfp4", {"rotate": 2**17}),
        ((127 * 4096,), "int4", {"rotate": 4096, "block": 254}),
        ((3 * 2**17,), "int8", {"rotate": 2**17, "block": 3}),
        ((20, 30_000), "int4", {"rotate": 16, "block": 30_000}),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_blocks_and_rotations_may_be_longer_than_a_tile(cpu_or_cuda, shape, name, options, order):
    x = np.asarray(normal(*shape), order=order)
    signs = np.sign(normal(shape[-1]) + 1e-9) if options else None
    check(cpu_or_cuda, x, name, signs=signs, **options)


@pytest.mark.parametrize(
    ("rotate", "matrix"),
    [
        (768, None),
        (40, "quarot"),
        (576, "kronecker"),
        (8, -fk.hadamard(4)),
        (2, fk.hadamard(2)[::-1]),
    ],
)
def test_a_base_matrix_moves_few_codes_and_by_one_step(cpu_or_cuda, rotate, matrix):
    x, options = normal(5, 2 * rotate), {"rotate": rotate, "matrix": matrix}
    options["signs"] = np.sign(normal(rotate))
    q, want = cpu_or_cuda.quantize(x, "int8", **options), reference.quantize(x, "int8", **options)
    steps = abs(q.codes.astype(int) - want.codes)
    assert steps.max() <= 1
    assert steps.mean() < 0.01
    assert abs(cpu_or_cuda.dequantize(q) - x).max() < 0.05


def test_out_may_overlap_the_codes_and_scales(cpu_or_cuda):
    x = normal(64, 512)
    q, out = fk.quantize(x, "int8", block=64), np.empty_like(x)
    codes, scales = out.view(np.int8).ravel()[: x.size].reshape(x.shape), out[-1].reshape(64, 8)
    codes[...], scales[...] = q.codes, q.scales
    cpu_or_cuda.dequantize(dataclasses.replace(q, codes=codes, scales=scales), out=out)
    assert_same_bits(out, reference.dequantize(q))


def test_result_keeps_its_own_signs_matrix_and_global_scale():
    x, signs, matrix = normal(4, 96), np.sign(normal(48)), fk.hadamard(12, "i1")
    scale = np.array(0.01, F32)
    q = fk.quantize(x, "nvfp4", rotate=48, signs=signs, matrix=matrix, global_scale=scale)
    want = fk.dequantize(q)
    signs[0], matrix[0], scale[...] = -signs[0], -matrix[0], 5
    assert_same_bits(fk.dequantize(q), want)


def test_quantized_is_frozen_and_pickles_under_its_public_name():
    q = fk.quantize(normal(4, 96), "nvfp4", rotate=48, signs=np.sign(normal(96)), swizzle=True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        q.block = 32
    stored = pickle.dumps(q)
    assert b"_quantize" not in stored
    assert_same_bits(fk.dequantize(pickle.loads(stored)), fk.dequantize(q))


def test_hand_built_record_takes_the_formats_defaults(cpu_or_cuda):
    x = normal(3, 256)
    for name in FORMATS:
        q = reference.quantize(x, name)
        scale = None if q.global_scale is None else float(q.global_scale)
        built = fk.Quantized(q.codes, None if name == "sign" else q.scales, scale, name)
        assert_same_bits(cpu_or_cuda.dequantize(built), reference.dequantize(q))


def test_batch_equals_single_calls(cpu_or_cuda):
    arrays = [
        normal(rows, 64).astype(pick(np.random.default_rng(rows), FLOATS)) for rows in range(9)
    ]
    options = {"rotate": 16, "signs": np.sign(normal(16))}
    records = cpu_or_cuda.batch(fk.quantize, arrays, "nvfp4", **options)
    for x, q in zip(arrays, records, strict=True):
        assert_same_parts(q, reference.quantize(x, "nvfp4", **options))
    records.append(
        fk.quantize(arrays[3], "int8", rotate=64, signs=np.sign(normal(64)).astype("i1"))
    )
    records.append(dataclasses.replace(records[-1], signs=np.ones(64, "i1")))
    outs = [np.empty(reference.dequantize(q).shape, "f2") for q in records]
    cpu_or_cuda.batch(fk.dequantize, records, "f2", out=outs)
    for q, out in zip(records, outs, strict=True):
        assert_same_bits(out, reference.dequantize(q, "f2"))


def test_batch_runs_in_order_where_an_out_holds_later_scales():
    first, second = (fk.quantize(normal(4, length) + 9, "int8") for length in (1, 8))
    results = fk.batch(fk.dequantize, [first, second], out=[second.scales, None])
    assert_same_bits(results[1], second.codes * reference.dequantize(first))
