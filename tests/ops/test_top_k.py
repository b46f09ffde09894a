import inspect

import numpy as np
import pytest
from hypothesis import given
from support.arrays import (
    FLOAT8S,
    FLOATS,
    ORDERED,
    TIMES,
    assert_same,
    assert_same_bits,
    contest_values,
    extremes,
    generators,
    laid_out,
    pick,
    random_shape,
)
from support.top_k_reference import MODES, assert_top_k

import fastkern as fk

GRID = np.array([[3.0, 9.0, 1.0], [7.0, -20.0, 8.0]])


def draw_k(rng, length):
    return int(min(length, pick(rng, [1, 2, 3, 5, 8, 9, 16, 17, 50, 200, length // 7, length])))


@given(rng=generators)
def test_any_dtype_layout_and_k_agree_with_a_stable_sort(cpu_or_cuda, rng):
    a = laid_out(rng, contest_values(rng, random_shape(rng), pick(rng, ORDERED)))
    axis = pick(rng, [int(np.argmax(a.shape))] * 4 + [None, *range(-a.ndim, a.ndim)])
    before = a.copy()
    k = draw_k(rng, a.size if axis is None else a.shape[axis])
    assert_top_k(cpu_or_cuda, a, k, axis, pick(rng, MODES))
    assert_same_bits(a, before)


@given(rng=generators)
def test_swapped_items_are_returned_as_they_are(cpu, rng):
    dtype = np.dtype(pick(rng, ["i2", "u4", "i8", "f2", "f4", "f8", "m8[ms]"]))
    values = contest_values(rng, random_shape(rng), dtype).astype(dtype.newbyteorder())
    a, axis = laid_out(rng, values), pick(rng, [None, 0, -1])
    assert_top_k(cpu, a, draw_k(rng, a.size if axis is None else a.shape[axis]), axis)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f4", "f8"])
def test_lowest_index_wins_a_tie_across_every_boundary(cpu_or_cuda, dtype):
    length = 70_000
    edges = {2**bits for bits in range(1, 17)} | {length * i // 28 for i in range(1, 28)}
    for edge in sorted(edges):
        a = np.zeros(length, dtype)
        a[[edge - 1, edge, edge + 1, -1]] = 1
        assert cpu_or_cuda.top_k(a, 2).indices.tolist() == [edge - 1, edge]
    a[[edge + side for edge in edges for side in (-1, 0)]] = 1
    for k in (40, 120):
        assert_top_k(cpu_or_cuda, a, k)


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_row_ids_of_narrow_items_do_not_wrap(cpu_or_cuda, dtype):
    for length in np.arange(-2, 2) + 256 ** np.dtype(dtype).itemsize:
        a = np.zeros((length, 64), dtype)
        a[-1, ::2], a[-2, ::3] = 1, 2
        got = cpu_or_cuda.top_k(a, 3, axis=0).indices[:, :4].T.tolist()
        last = length - 1
        assert got == [[last - 1, last, 0], [0, 1, 2], [last, 0, 1], [last - 1, 0, 1]]


@pytest.mark.parametrize("dtype", [*FLOATS, FLOAT8S[0], TIMES[0]], ids=str)
@pytest.mark.parametrize("length", [9, 300, 5000])
def test_nan_fills_the_places_that_numbers_leave(cpu_or_cuda, dtype, length):
    rng = np.random.default_rng(0)
    a = np.full((40, length), extremes(dtype)[0])
    for numbers, row in enumerate(a[:9]):
        row[rng.choice(length, numbers, replace=False)] = rng.choice(extremes(dtype)[1:], numbers)
    for k, mode in ((1, "largest"), (4, "smallest"), (9, "largest")):
        assert_top_k(cpu_or_cuda, a, k, 1, mode)
        assert_top_k(cpu_or_cuda, a.T.copy(), k, 0, mode)


@pytest.mark.parametrize("k", [3, 100, 3000])
@pytest.mark.parametrize("dtype", ["f2", "i4", "f8"])
def test_orders_that_keep_changing_the_threshold(cpu_or_cuda, dtype, k):
    ramp = np.arange(60_000)
    for a in (ramp, -ramp, ramp % 1000, ramp // 5000, ramp * (ramp % 16 == 0), ramp * 0):
        assert_top_k(cpu_or_cuda, a.astype(dtype), k)


def test_keys_that_share_their_top_bits_are_told_apart(cpu_or_cuda):
    rng = np.random.default_rng(1)
    a = (rng.integers(0, 4, (3, 2000, 4)) << [62, 40, 20, 0]).sum(-1)
    for k in (100, 2000):
        assert_top_k(cpu_or_cuda, a, k)


@pytest.mark.large
def test_a_k_too_large_for_the_scratch_in_any_layout(cpu_or_cuda):
    a = np.random.default_rng(2).standard_normal((150_000, 3)).astype("f4")
    assert_top_k(cpu_or_cuda, a, 40_000, 0)
    assert_top_k(cpu_or_cuda, a.T, 100_000, None)


def test_tall_columns_whose_last_tile_is_narrower_than_a_vector(cpu):
    line = np.random.default_rng(5).integers(0, 2**20, 70_000)
    a = np.lib.stride_tricks.sliding_window_view(line, 57)
    want = np.argsort(-a[:, -3:], 0, kind="stable")[:4]
    assert_same(cpu.top_k(a, 4, axis=0).indices[:, -3:], want)


def test_empty_results_and_zero_dimensions(cpu_or_cuda):
    for a, k, axis, shape in [
        (GRID, 0, 1, (2, 0)),
        (GRID, 0, None, (0,)),
        (GRID[:0], 2, 1, (0, 2)),
        (GRID[:0], 0, 0, (0, 3)),
    ]:
        values, indices = cpu_or_cuda.top_k(a, k, axis=axis)
        assert_same(values, np.empty(shape))
        assert_same(indices, np.empty(shape, np.intp))
    assert_top_k(cpu_or_cuda, np.array(3.0), 1, None)


def test_unsorted_results_are_the_same_items(cpu_or_cuda):
    a = np.random.default_rng(3).integers(0, 50, 1000)
    values, indices = cpu_or_cuda.top_k(a, 30, sorted=False)
    assert set(indices) == set(np.argsort(-a, kind="stable")[:30])
    assert_same(values, a[indices])


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, np.complex64])
@pytest.mark.parametrize(
    ("k", "options", "error", "message"),
    [
        (-1, {}, ValueError, "non-negative"),
        (-1.5, {}, ValueError, "non-negative"),
        (1.5, {}, TypeError, "integer, not float"),
        (None, {}, TypeError, "integer, not NoneType"),
        (4, {}, ValueError, "more than the 3 items"),
        (7, {"axis": None}, ValueError, "more than the 6 items"),
        (2**70, {}, ValueError, "more than the length"),
        (1, {"mode": "best"}, ValueError, 'either "largest" or "smallest"'),
        (1, {"axis": 2}, np.exceptions.AxisError, "axis 2"),
        (1, {"axis": -(10**30)}, np.exceptions.AxisError, "out of bounds"),
        (1, {"axis": (0, 1)}, TypeError, "tuple"),
        (1, {"axis": 1.0}, TypeError, "float"),
    ],
)
def test_bad_arguments_are_refused(convert, k, options, error, message):
    with pytest.raises(error, match=message):
        fk.top_k(convert(GRID), k, **options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["c16", "longdouble", "object", "U5"])
def test_dtypes_without_a_kernel_keep_the_same_ties(dtype, mode):
    numbers = np.random.default_rng(4).integers(0, 5, (6, 40)).astype("f8")
    if dtype != "U5":
        numbers[:, ::3] = np.nan
    for k, axis in ((35, 1), (2, 0), (9, None)):
        want = fk.top_k(numbers, k, axis=axis, mode=mode).indices
        assert_same(fk.top_k(numbers.astype(dtype), k, axis=axis, mode=mode).indices, want)
        assert fk.last_route().backend == "numpy"


def test_containers_are_converted_unless_that_loses_their_meaning():
    assert fk.top_k([1, 3, 2], 2).indices.tolist() == [1, 2]
    with pytest.raises(TypeError, match="mask"):
        fk.top_k(np.ma.masked_greater(GRID, 8), 1)


@pytest.mark.numpy_2_6
def test_signature_is_numpys():
    assert inspect.signature(fk.top_k) == inspect.signature(np.top_k)


@pytest.mark.numpy_2_6
@given(rng=generators)
def test_values_are_numpys(isa, rng):
    dtype = pick(rng, [dtype for dtype in ORDERED if dtype.type.__module__ == "numpy"])
    a = contest_values(rng, random_shape(rng), dtype)
    a = a.view("u1") != 0 if dtype.kind == "b" else a
    options = {"axis": pick(rng, [None, 0, -1]), "mode": pick(rng, MODES)}
    k = draw_k(rng, a.size if options["axis"] is None else a.shape[options["axis"]])
    got, want = isa.top_k(a, k, **options), np.top_k(a, k, **options)
    assert_same(got.values, want[0])
    assert (got.indices.shape, got.indices.dtype) == (want[1].shape, want[1].dtype)


@pytest.mark.numpy_2_6
@pytest.mark.parametrize(
    ("k", "options"),
    [(-1, {}), (1.5, {}), (4, {}), (1, {"mode": ""}), (1, {"axis": 2}), (1, {"axis": (0,)})],
)
def test_errors_have_numpys_types(k, options):
    with pytest.raises((TypeError, ValueError)) as expected:
        np.top_k(GRID, k, **options)
    with pytest.raises(expected.type):
        fk.top_k(GRID, k, **options)
