import math

import ml_dtypes
import numpy as np
import pytest
import scipy.linalg
import sympy
from hypothesis import given
from support import hadamard_reference as oracle
from support.arrays import (
    BFLOAT16,
    FLOAT8S,
    FLOATS,
    INTEGERS,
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
from support.backends import require_gpu

import fastkern as fk

COMPLEX = [np.dtype("c8"), np.dtype("c16")]
NORMS = [None, "backward", "ortho", "forward"]
ORDERS = ["natural", "natural", "hadamard", "sequency", "dyadic"]
BASES = [12, 20, 28, 36, 172, 200]
# The input and the oracle's result of each long transform, which every backend shares.
LONG_CASES = {}


def noise(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random_bits(rng, shape, dtype)
    if dtype.kind in "iu":  # how wide the sums have to be depends on the largest magnitude
        unused_bits = pick(rng, [0, 1, rng.integers(8 * dtype.itemsize)])
        return random_bits(rng, shape, dtype) >> dtype.type(unused_bits)
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if dtype.kind == "c" else x).astype(dtype)


def assert_close(got, want):
    """Within the rounding of the result's type, and of a few sums in the working type."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "i":
        return assert_same(got, want)
    tolerance = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 2e-6, "complex64": 2e-6}.get(
        want.dtype.name, 1e-14
    )
    got, want = got.astype(complex), want.astype(complex)
    assert np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want)


def random_types(rng, options, inverse, *, wide=False):
    """An input dtype. Adds a norm, and at times a result dtype, that suit it."""
    source = pick(rng, [*FLOATS * 3, *COMPLEX * 2, np.dtype(bool), *INTEGERS])
    options["norm"] = pick(rng, NORMS)
    results = COMPLEX if source.kind == "c" else [*FLOATS[wide:], *COMPLEX]
    if source.kind in "biu" and options["norm"] != "ortho":
        results = [*results, *[np.dtype("i4"), np.dtype("i8")] * 4]
    if rng.random() < 0.4:
        options["dtype"] = pick(rng, results)
    return source


def random_call(rng, length, inverse, *, wide=False):
    """An input, and arguments that transform it at `length`."""
    options = {}
    source = random_types(rng, options, inverse, wide=wide)
    exact = "dtype" in options and options["dtype"].kind == "i"
    n = length
    if rng.random() < 0.25:
        options["block"], n = length, length * pick(rng, [1, 2, 3, 5])
    shape = list(random_shape(rng, max(3, 100_000 // n), most_dims=3))
    axis = options["axis"] = int(rng.integers(len(shape) + 1))
    shape.insert(axis, n)
    if rng.random() < 0.25:
        options["n"], shape[axis] = n, int(rng.integers(1, n + n // 4 + 2))
    if rng.random() < 0.25 and not exact:
        options["scale"] = pick(rng, [0.37, -1.0, 1.0])
    if rng.random() < 0.3:
        signs = rng.choice([-1, 1, 2], pick(rng, [n, length]))
        options["signs"] = laid_out(
            rng, signs.astype("i1" if exact else pick(rng, ["i8", "f4", "f8"]))
        )
    return laid_out(rng, noise(rng, shape, source)), options


@np.errstate(over="ignore")  # Random sums may not fit float16.
def check_both_ways(backend, reference, inverse, rng, x, options, compare):
    name = "i" * inverse + ("fwht" if reference is oracle.transform else "fwhtn")
    function, before = getattr(backend, name), x.copy()
    try:
        want = reference(x, inverse=inverse, **options)
    except OverflowError:
        with pytest.raises((ValueError, TypeError), match=r"cannot hold|needs an explicit dtype"):
            function(x, **options)
        return
    if x.dtype == np.uint64:  # which a GPU takes only with an explicit dtype
        options = {"dtype": want.dtype} | options
    compare(function(x, **options), want)
    out, memory = blank(rng, want.shape, want.dtype)
    assert function(x, **options, out=out) is out
    compare(out, want)
    if (x.shape, x.dtype) == (out.shape, out.dtype):
        out[...] = x
        compare(function(out, **options, out=out), want)
    assert_only_items_written(out, memory)
    assert_same_bits(x, before)


def assert_same_bits_but_nan(got, want):
    """float16 may overflow, and a NaN's sign is not promised."""
    if want.dtype == np.float16:
        got, want = (np.where(np.isnan(y), np.float16("nan"), y) for y in (got, want))
    assert_same_bits(got, want)


@given(rng=generators)
def test_powers_of_two_have_the_oracles_bits_for_any_arguments(backend, rng):
    inverse = rng.random() < 0.5
    x, options = random_call(
        rng,
        1 << int(rng.integers(pick(rng, [7, 13, (2**16 // SIZE_DIVISOR).bit_length()]))),
        inverse,
    )
    options["order"] = pick(rng, ORDERS)
    check_both_ways(backend, oracle.transform, inverse, rng, x, options, assert_same_bits_but_nan)


@given(rng=generators)
def test_other_lengths_match_the_oracle_for_any_arguments(backend, rng):
    inverse, base = rng.random() < 0.5, pick(rng, BASES)
    length = base << int(rng.integers((40_000 // SIZE_DIVISOR // base).bit_length()))
    x, options = random_call(rng, length, inverse, wide=True)
    if x.dtype == np.float16:
        x = x / np.float16(16)
    options["matrix"] = pick(rng, [None, "quarot", rng.permutation(fk.hadamard(base))])
    check_both_ways(backend, oracle.transform, inverse, rng, x, options, assert_close)


@given(rng=generators)
def test_kronecker_products_match_the_oracle_for_any_arguments(cpu_or_cuda, rng):
    inverse, order = rng.random() < 0.5, pick(rng, [144, 144, 240, 336, 1728])
    length = order << int(rng.integers((20_000 // SIZE_DIVISOR // order + 1).bit_length()))
    x, options = random_call(rng, length, inverse, wide=True)
    if x.dtype == np.float16:
        x = x / np.float16(16)
    options["matrix"] = "kronecker"
    check_both_ways(cpu_or_cuda, oracle.transform, inverse, rng, x, options, assert_close)


@given(rng=generators)
def test_several_axes_have_the_oracles_bits(backend, rng):
    inverse, options = rng.random() < 0.5, {"order": pick(rng, ORDERS)}
    source = random_types(rng, options, inverse)
    shape = list(random_shape(rng, 20_000, most_dims=4))
    axes = [int(axis) for axis in rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]]
    s = [1 << (shape[axis].bit_length() - pick(rng, [0, 1, 1])) for axis in axes]
    if rng.random() < 0.5:
        for axis, n in zip(axes, s, strict=True):
            shape[axis] = n
    x = laid_out(rng, noise(rng, shape, source))
    options |= {"s": s, "axes": axes}
    check_both_ways(backend, oracle.transform_n, inverse, rng, x, options, assert_same_bits_but_nan)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "options"),
    [
        ((2**20,), 0, "f4", {}),
        ((2**19,), 0, "c16", {"norm": "ortho", "signs": np.resize([1.0, -1.0, -1.0], 2**19)}),
        ((5, 2**18), 1, BFLOAT16, {"norm": "ortho"}),
        ((2**18, 3), 0, "i2", {"dtype": "i4"}),
        ((3, 2**18), 1, "f2", {"order": "sequency", "norm": "forward"}),
        ((250_000,), 0, "f8", {"order": "dyadic", "n": 2**18}),
        ((4096, 300), 0, "f4", {}),
        ((4096, 300), 0, "f2", {"order": "sequency"}),
        ((8192, 130), 0, "f4", {"order": "sequency"}),
        ((2, 8192, 17), 1, "f4", {"order": "dyadic", "n": 16384}),
        ((2**15, 3), 0, "f2", {"order": "sequency", "norm": "ortho"}),
        ((3, 8000), 1, "u1", {"order": "sequency", "norm": "ortho", "n": 8192, "dtype": "f2"}),
    ],
)
@pytest.mark.parametrize("inverse", [False, True])
def test_transforms_of_several_passes_keep_their_bits(
    backend, shape, axis, dtype, options, inverse
):
    case = (shape, str(dtype), inverse)
    if case not in LONG_CASES:
        x = noise(np.random.default_rng(1), shape, dtype)
        LONG_CASES[case] = x, oracle.transform(x, axis=axis, inverse=inverse, **options)
    x, want = LONG_CASES[case]
    assert_same_bits((backend.ifwht if inverse else backend.fwht)(x, axis=axis, **options), want)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((32768, 37), "f2", {"signs": np.resize([1, -1, -1], 32768)}),
        ((2, 15_000, 7, 11), BFLOAT16, {"n": 16384, "order": "sequency"}),
        ((3 * 8192, 70), "f2", {"block": 8192, "signs": np.resize([1, -1, -1, 1, 1], 3 * 8192)}),
        ((57344, 11), "i4", {"dtype": "i4", "norm": None}),
        ((8192, 21), "i8", {"dtype": "i8", "norm": None, "signs": np.resize([1, -1, -1], 8192)}),
    ],
)
@pytest.mark.parametrize("inverse", [False, True])
def test_columns_that_exceed_the_temporary_keep_their_bits(isa, shape, dtype, options, inverse):
    rng, options = np.random.default_rng(12), {"axis": len(shape) // 4, "norm": "ortho"} | options
    case, x = (shape, inverse), noise(rng, shape, dtype)
    if case not in LONG_CASES:
        LONG_CASES[case] = oracle.transform(x, inverse=inverse, **options)
    want, function = LONG_CASES[case], isa.ifwht if inverse else isa.fwht
    wider = np.full((*want.shape[:-1], want.shape[-1] + 3), 7, want.dtype)
    out = wider[..., 3:]
    with fk.config(threads=1):
        assert_same_bits(function(x, **options), want)
        inside = out[tuple(map(slice, shape))]
        inside[...] = x
        assert_same_bits(function(inside, **options, out=out), want)
    assert (wider[..., :3] == 7).all()


@pytest.mark.parametrize("length", [1, 2, 4, 8, 16, 64, 512, 2048])
def test_powers_of_two_match_scipys_dense_matrix(backend, length):
    x = np.random.default_rng(2).integers(-99, 99, (length, 5))
    want = scipy.linalg.hadamard(length) @ x
    assert_same(backend.fwht(x, axis=0), want)
    for dtype in ("f4", "f8"):
        assert_same(backend.fwht(x.T.astype(dtype, order="C")), want.T.astype(dtype))


def test_matches_sympy_which_pads_by_itself(cpu):
    x = [3, -1, 4, 1, -5, 9, 2, 6, 5, 3, -5]
    assert cpu.fwht(x, n=16).tolist() == sympy.fwht(x)
    assert cpu.ifwht(x, n=16).tolist() == [float(value) for value in sympy.ifwht(x)]


def test_matlabs_documented_example(backend):
    x = np.array([19.0, -1, 11, -9, -7, 13, -15, 5])
    assert backend.fwht(x, axis=0, norm="forward", order="sequency").tolist() == [
        2,
        3,
        0,
        4,
        0,
        0,
        10,
        0,
    ]


@given(rng=generators)
def test_orthonormal_transform_keeps_energy_and_round_trips(cpu_or_cuda, rng):
    length = pick(rng, [1, *BASES]) << int(rng.integers(7))
    x = noise(rng, (3, length), pick(rng, ["f8", "c16"]))
    options = {
        "norm": "ortho",
        "signs": rng.choice([-1, 1], length),
        "matrix": pick(rng, [None, "quarot"]),
    }
    y = cpu_or_cuda.fwht(x, **options)
    assert np.linalg.norm(y) == pytest.approx(np.linalg.norm(x), rel=1e-13)
    assert_close(cpu_or_cuda.ifwht(y, **options), x)


@pytest.mark.large
@pytest.mark.parametrize(
    "length", [12, 20, 28, 768, 5120, 11008, 13696, 14336, 18944, 29568, 28 << 14]
)
@pytest.mark.parametrize("matrix", [None, "quarot"])
def test_model_widths_invert_exactly_in_integers(backend, length, matrix):
    x = np.random.default_rng(3).integers(-1000, 1000, (2, length))
    y = backend.fwht(x, matrix=matrix)
    assert (y.astype(object) ** 2).sum() == length * (x**2).sum()
    assert_same(backend.ifwht(y, matrix=matrix, dtype=np.int64), x)


def test_several_axes_of_other_lengths_match_dense_products(backend):
    x = np.random.default_rng(4).integers(-9, 9, (20, 3, 24))
    want = np.einsum("ai,bk,ijk->ajb", fk.hadamard(20), fk.hadamard(24), x)
    assert_same(backend.fwhtn(x, axes=(0, -1)), want)
    assert_same(backend.ifwhtn(want, axes=(0, -1), dtype=np.int64), x)


@pytest.mark.large
@pytest.mark.parametrize(
    ("length", "matrix", "orders"),
    [
        (768, None, [12]),
        (2880, None, [180]),
        (13696, None, [428]),
        (10944, None, [684]),
        (5120, "quarot", [40]),
        (14336, "kronecker", [28]),
        (2880, "kronecker", [12, 12, 20]),
        (10944, "kronecker", [12, 12, 76]),
        (29568, "kronecker", [12, 28, 44]),
        (41088, "kronecker", [12, 428]),
    ],
)
@pytest.mark.parametrize("dtype", [*FLOATS[:3], np.dtype("i4")], ids=str)
def test_model_widths_match_dense_products_exactly(cpu_or_cuda, length, matrix, orders, dtype):
    x = np.random.default_rng(13).integers(-3, 4, (9, length))
    name = None if matrix == "kronecker" else matrix
    factors = [fk.hadamard(order, float, matrix=name) for order in orders]
    factors.append(scipy.linalg.hadamard(length // math.prod(orders), float))
    want = x.reshape(len(x), *map(len, factors))
    for factor in factors:
        want = np.tensordot(want, factor, (1, 1))
    got = cpu_or_cuda.fwht(x.astype(dtype), matrix=matrix, dtype=dtype)
    assert_same(got, want.reshape(x.shape).astype(dtype))


def test_fwhtn_uses_the_named_matrices_on_every_axis(cpu_or_cuda):
    x = np.random.default_rng(14).integers(-9, 9, (144, 40))
    for matrix in ("quarot", "kronecker"):
        want = fk.hadamard(144, matrix=matrix) @ x @ fk.hadamard(40, matrix=matrix).T
        assert_same(cpu_or_cuda.fwhtn(x, matrix=matrix), want)
        assert_same(cpu_or_cuda.ifwhtn(want, matrix=matrix, dtype=np.int64), x)


@pytest.mark.parametrize("order", [1, 2, 4, 1024])
def test_users_matrix_of_any_order_is_used_as_given(backend, order):
    rng = np.random.default_rng(5)
    matrix = rng.permutation(scipy.linalg.hadamard(order)) * -1
    x = rng.integers(-9, 9, (2 * order, 3))
    want = np.kron(matrix, scipy.linalg.hadamard(2)) @ x
    assert_same(backend.fwht(x, axis=0, matrix=matrix), want)


def test_last_rows_of_a_batch_are_transformed_once(backend):
    x = noise(np.random.default_rng(6), (1030, 64), "f4")
    want = oracle.transform(x)
    for rows in [tile + extra for tile in (32, 64, 128, 256, 1024) for extra in (-1, 0, 1)] * 3:
        part = x[:rows].copy()
        assert_same_bits(backend.fwht(part, out=part), want[:rows])


@pytest.mark.parametrize("length", [4096, 2**18])
def test_float16_does_not_overflow_on_the_way(backend, length):
    y = backend.fwht(np.full(length, 32, np.float16), norm="ortho")
    assert y[0] == 32 * math.sqrt(length)
    assert not y[1:].any()


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_16_bit_float_widens_and_narrows_as_numpy_does(backend, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)[:, None]
    with np.errstate(all="ignore"):
        assert_same(backend.fwht(every, dtype="f4"), every.astype("f4"))
        steps = every.astype("f8") * (
            1 + np.array([2**-11, 2**-8, 2**-11 + 2**-40, 2**-3, -(2**-12)])
        )
        for wide in (steps.reshape(-1, 1), steps.astype("f4").reshape(-1, 1)):
            assert_same(backend.fwht(wide, dtype=dtype), wide.astype(dtype))


def test_an_infinite_part_does_not_spoil_the_other(backend):
    y = backend.fwht(np.array([complex(np.inf, 1), 2j], "c8"), scale=2.0)
    assert y.imag.tolist() == [6, -2]


@pytest.mark.parametrize("shift", [-700, -1, 1, 64])
def test_out_may_overlap_the_input(backend, shift):
    memory = noise(np.random.default_rng(7), (40_000,), "f4")
    x, out = (memory[start : start + 32768].reshape(64, 512) for start in (1000, 1000 + shift))
    want = oracle.transform(x)
    assert_same_bits(backend.fwht(x, out=out), want)


@pytest.mark.parametrize("length", [2, 16, 512, 4096])
@pytest.mark.parametrize("start", [0, 1, 15])
def test_reused_out_gets_every_row_and_nothing_around_them(backend, length, start):
    x = noise(np.random.default_rng(10), (37, length), "f4")
    memory = np.full(x.size + 32, 7, "f4")
    want = memory.copy()
    want[start : start + x.size] = oracle.transform(x, norm="ortho").ravel()
    backend.fwht(x, norm="ortho", out=memory[start : start + x.size].reshape(x.shape))
    assert_same_bits(memory, want)


def test_out_may_be_the_transposed_input_or_hold_the_signs(backend):
    x = noise(np.random.default_rng(8), (128, 128), "f4")
    want = oracle.transform(x)
    assert_same_bits(backend.fwht(x, out=x.T), want)
    want = oracle.transform(x, signs=x[0])
    assert_same_bits(backend.fwht(x, signs=x[0], out=x), want)


def test_empty_batches_and_empty_padded_axes(backend):
    assert backend.fwht(np.ones((0, 8), "f4")).shape == (0, 8)
    assert_same(backend.fwht(np.ones((2, 0)), n=4), np.zeros((2, 4)))
    assert_same(backend.fwhtn(np.ones((0, 2)), s=(4, 4)), np.zeros((4, 4)))


def test_fwhtn_picks_axes_as_numpy_fft_does(backend):
    x = noise(np.random.default_rng(9), (2, 4, 8), "f8")
    assert_same_bits(backend.fwhtn(x), oracle.transform_n(x, (2, 4, 8), (0, 1, 2)))
    assert_same_bits(backend.fwhtn(x, s=(-1, 16)), oracle.transform_n(x, (4, 16), (1, 2)))
    assert_same_bits(backend.fwhtn(x, axes=()), x)
    assert_same_bits(backend.fwhtn(np.array(2.5)), np.array(2.5))


def test_result_follows_the_inputs_layout(backend):
    assert backend.fwht(np.ones((4, 8), order="F")).flags.f_contiguous


def test_big_endian_and_subclassed_input_is_converted(cpu):
    x = np.arange(8, dtype=">f4")
    assert_same(cpu.fwht(x.view(np.recarray)), oracle.transform(x.astype("f4")))


@pytest.mark.parametrize("move", [fk.to_device, fk.wrap])
@pytest.mark.cuda
def test_cuda_array_in_swapped_byte_order_is_refused(move):
    require_gpu()
    swapped, native = move(np.ones(8, ">f4")), move(np.ones(8, "f4"))
    for call in (lambda: fk.fwht(swapped), lambda: fk.fwht(native, signs=swapped)):
        with pytest.raises(TypeError, match="native byte order"):
            call()


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_float8_input_gives_float32(backend, dtype):
    every = np.arange(256, dtype=np.uint8).view(dtype)
    assert_same(backend.fwht(every, block=1), every.astype("f4"))
    x = noise(np.random.default_rng(11), (5, 256), dtype)
    assert_same_bits(backend.fwht(x.T, axis=0), oracle.transform(x.T.astype("f4"), axis=0))
    with pytest.raises(TypeError, match=f"cannot give {dtype}"):
        fk.fwht(x, dtype=dtype)


def test_float64_is_rounded_once_to_bfloat16(backend):
    x = np.array([1 + 2**-8, 2**-40])
    assert backend.fwht(x, dtype=BFLOAT16).tolist() == [1 + 2**-7, 1]


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((1, 8), "f4", {}),
        ((300, 1024), "f8", {}),
        ((300, 1024), "f2", {}),
        ((3, 2**16), "f4", {}),
        ((40, 2**13), BFLOAT16, {"order": "sequency"}),
        ((300, 768), "f4", {"dtype": "c8"}),
    ],
)
def test_overflow_in_any_row_follows_errstate_and_spares_the_others(cpu, shape, dtype, options):
    for row in (0, -1):
        x = np.ones(shape, dtype)
        with np.errstate(all="raise"):
            want = cpu.fwht(x, **options)
            x[row] = ml_dtypes.finfo(dtype).max
            with pytest.raises(FloatingPointError, match="overflow"):
                cpu.fwht(x, **options)
        with pytest.warns(RuntimeWarning, match="overflow"):
            (got,) = cpu.batch(fk.fwht, [x], **options)
        assert_same_bits(np.delete(got, row, 0), np.delete(want, row, 0))


def test_transform_along_no_axis_is_a_cast_that_checks_a_quotient(backend):
    x = np.array([-(2**31), 2**31 - 1])
    assert_same(backend.ifwhtn(x, axes=(), dtype="i4"), x.astype("i4"))
    assert_same(backend.fwhtn(x, axes=(), dtype="c16"), x.astype("c16"))
    for bad in (x + 1, x - 1, x[1:] + 1, x[:1] - 1):
        with pytest.raises(ValueError, match="cannot hold"):
            backend.ifwhtn(bad, axes=(), dtype="i4")
