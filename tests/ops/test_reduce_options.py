"""Tuples of axes, skipna, absmax, a pair of outs, and the other byte order."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from support.arrays import (
    ALL_FLOATS,
    FILLER,
    FLOATS,
    ORDERED,
    TIMES,
    assert_only_items_written,
    assert_same,
    blank,
    contest_values,
    generators,
    laid_out,
    pick,
)
from support.reduce_reference import (
    by_numpy,
    has_all_nan_slice,
    merged,
    random_axes,
    random_case,
    skipping_nan,
)

import fastkern as fk

GRID = np.array([[3.0, 9.0, 1.0], [7.0, -20.0, 8.0]])
PAIRS = ["max_with_index", "min_with_index", "argminmax", "minmax"]
# A subclass has no kernel, so NumPy runs its calls.
ROUTES = pytest.mark.parametrize("kind", [np.ndarray, np.recarray])


def assert_indices_over(functions, a, axes):
    rows = merged(a, axes)
    low, high = (by_numpy(name, rows, -1) for name in ("argmin", "argmax"))
    assert_same(functions.argmax(a, axes), high)
    assert_same(functions.argminmax(a, axes).argmin, low)
    values, indices = functions.min_with_index(a, axes, keepdims=True)
    assert_same(np.asarray(indices), np.expand_dims(low, axes))
    assert_same(np.asarray(values), by_numpy("min", np.asarray(a), axes, keepdims=True))
    if not has_all_nan_slice(rows, -1):
        assert_same(functions.nanargmax(a, axes), by_numpy("nanargmax", rows, -1))


def assert_skips_nan(functions, a, axis):
    lowest, highest = (skipping_nan(name, np.asarray(a), axis) for name in ("min", "max"))
    wanted = [highest, lowest, (lowest[1], highest[1]), (lowest[0], highest[0])]
    for name, want in zip(PAIRS, wanted, strict=True):
        for got, expected in zip(getattr(functions, name)(a, axis, skipna=True), want, strict=True):
            assert_same(got, expected)


@given(rng=generators)
def test_index_over_a_tuple_of_axes_counts_them_in_c_order(backend, rng):
    a, _, _ = random_case(rng)
    assert_indices_over(backend, a, random_axes(rng, a.ndim))


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0), (2, 0, 1)])
def test_peak_of_each_cropped_frame_in_any_layout(cpu_or_cuda, order):
    stack = np.random.default_rng(0).integers(0, 700, (5, 70, 90)).astype("u2")
    stack = stack.transpose(order).copy().transpose(np.argsort(order))
    assert_indices_over(cpu_or_cuda, stack[:, 3:-3, 3:-3], (2, 1))


@given(rng=generators)
def test_skipna_skips_nan_and_marks_slices_that_have_nothing_else(cpu_or_cuda, rng):
    a, axis, _ = random_case(rng, [*ALL_FLOATS * 2, *TIMES, np.dtype("i8"), np.dtype(bool)])
    assert_skips_nan(cpu_or_cuda, a, pick(rng, [axis, axis, random_axes(rng, a.ndim)]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_skipna_ranks_nan_below_the_worst_infinity(cpu_or_cuda, dtype):
    a = np.full((70, 500), np.nan, dtype)
    a[1:, 400] = -np.inf
    for got in (
        cpu_or_cuda.max_with_index(a, 1, skipna=True),
        cpu_or_cuda.min_with_index(-a.T.copy(), 0, skipna=True),
    ):
        assert got.indices.tolist() == [-1, *[400] * 69]
    assert cpu_or_cuda.argminmax(a[0], skipna=True) == (-1, -1)


def test_skipna_marks_many_short_axes_of_only_nan(cpu):
    assert cpu.argminmax(np.full((2,) * 16, np.nan).T, skipna=True) == (-1, -1)


@given(rng=generators)
def test_absmax_is_the_maximum_of_unsigned_magnitudes(cpu_or_cuda, rng):
    a, axis, keepdims = random_case(rng, [dtype for dtype in ORDERED if dtype.kind != "M"])
    axis = pick(rng, [axis, axis, random_axes(rng, a.ndim)])
    magnitudes = a if a.dtype == bool else np.abs(a)
    if a.dtype.kind == "i":
        magnitudes = magnitudes.view(f"u{a.itemsize}")
    got = cpu_or_cuda.absmax(a, axis, keepdims=keepdims)
    assert_same(got, by_numpy("max", magnitudes, axis, keepdims=keepdims))


@ROUTES
def test_absmax_of_the_most_negative_integer_and_of_negative_zero(kind):
    out = np.zeros(1, "u1")
    assert fk.absmax(np.int8([[127, -128]]).view(kind), 1, out=out) is out
    assert out[0] == 128
    assert not np.signbit(fk.absmax(np.array([-0.0]).view(kind)))


@given(rng=generators)
def test_swapped_items_give_native_results(cpu, rng):
    dtypes = [np.dtype(name) for name in ("i2", "u2", "i4", "u8", "f2", "f4", "f8", "m8[ms]")]
    native, axis, _ = random_case(rng, dtypes)
    a = laid_out(rng, native.astype(native.dtype.newbyteorder()), broadcast=False)
    axis = pick(rng, [axis, axis, random_axes(rng, a.ndim)])
    assert_same(cpu.max(a, axis), by_numpy("max", native, axis))
    assert_same(cpu.absmax(a, axis), fk.absmax(native, axis))
    assert_same(cpu.argmin(a, axis), by_numpy("argmin", merged(native, axis), -1))
    got = cpu.max_with_index(a, axis, skipna=True)
    for part, want in zip(got, skipping_nan("max", native, axis), strict=True):
        assert_same(part, want)


def test_swapped_items_on_many_short_axes_in_another_order(cpu):
    a = contest_values(np.random.default_rng(1), (2,) * 16, np.dtype("i4")).T
    assert cpu.max_with_index(a.astype(">i4")) == (a.max(), a.argmax())


@given(rng=generators)
def test_results_without_a_kernel_are_the_same(rng):
    a, _, _ = random_case(rng, [np.dtype("f8"), np.dtype("i2"), TIMES[0]])
    axes = random_axes(rng, a.ndim)
    assert_indices_over(fk, a.view(np.recarray), axes)
    assert_skips_nan(fk, a.view(np.recarray), axes)
    assert fk.last_route().backend == "numpy"


def test_skipna_skips_masked_items_too():
    a = np.ma.array([[np.nan, 9, 2], [5, np.nan, np.nan]], mask=[[0, 1, 0], [1, 0, 0]])
    values, indices = fk.max_with_index(a, 1, skipna=True)
    assert (values[0], indices.tolist()) == (2, [2, -1])
    assert fk.minmax(a, skipna=True) == (2, 2)


def test_skipna_skips_nan_among_objects():
    a = np.array([np.nan, 3, np.nan, 1, np.nan], object)
    assert (fk.minmax(a, skipna=True), fk.argminmax(a, skipna=True)) == ((1, 3), (3, 1))


@given(rng=generators)
def test_a_pair_of_outs_gets_only_its_items_written(backend, rng):
    a, axis, keepdims = random_case(rng)
    name = pick(rng, PAIRS)
    want = getattr(backend, name)(a, axis, keepdims=keepdims)
    outs, memories = zip(*(blank(rng, part.shape, part.dtype) for part in want), strict=True)
    got = getattr(backend, name)(a, axis, keepdims=keepdims, out=outs)
    for result, out, memory, part in zip(got, outs, memories, want, strict=True):
        assert result is out
        assert_same(out, np.asarray(part))
        assert_only_items_written(out, memory)


@ROUTES
def test_outs_may_be_none_or_overlap_the_input(kind):
    a = GRID.copy().view(kind)
    assert fk.max_with_index(a, 0, out=(None, np.empty(3, "u1"))).values.tolist() == [7, 9, 8]
    fk.minmax(a, 0, (a[1], a[0]))
    assert a.tolist() == [[7, 9, 8], [3, -20, 1]]


@ROUTES
@pytest.mark.parametrize(
    ("make_out", "error", "message"),
    [
        (lambda values: values, TypeError, "tuple"),
        (lambda values: [values, np.empty(3, int)], TypeError, "tuple"),
        (lambda values: (values,), ValueError, "one entry per result"),
        (lambda values: (values, [0, 0, 0]), TypeError, "must be an array"),
        (lambda values: (values, np.empty(2, int)), ValueError, "shape"),
        (lambda values: (values, np.empty(3)), TypeError, "float64"),
        (lambda values: (values, np.broadcast_to(0, 3)), ValueError, "read-only"),
        (lambda values: (values, np.empty(3, "u1")), ValueError, "index -1"),
    ],
)
def test_a_bad_pair_of_outs_is_refused_with_nothing_written(kind, make_out, error, message):
    values = np.full(3, FILLER, float)
    with pytest.raises(error, match=message):
        fk.max_with_index(GRID.view(kind), 0, out=make_out(values), skipna=True)
    assert (values == FILLER).all()


@ROUTES
@pytest.mark.parametrize("name", ["argmax", "nanargmin", "argabsmax", "argminmax"])
def test_bad_tuples_of_axes_raise_what_numpys_max_raises(kind, name):
    for axes, error, message in [
        ((0, -2), ValueError, "duplicate value"),
        ((0, 2), np.exceptions.AxisError, "axis 2"),
        ((0, 1.0), TypeError, "float"),
    ]:
        with pytest.raises(error, match=message):
            getattr(fk, name)(GRID.view(kind), axes)
    with pytest.raises(ValueError, match="zero-size"):
        getattr(fk, name)(GRID[:0].view(kind), (0, 1))


def test_minmax_takes_initial_and_where():
    assert fk.minmax(GRID, initial=(-30, 5)) == (-30, 9)
    assert fk.minmax(GRID, where=GRID % 2 == 0, initial=10) == (-20, 10)
    assert fk.minmax(np.array([np.nan, 2]), initial=1, skipna=True) == (1, 2)
    with pytest.raises(ValueError, match="initial"):
        fk.minmax(GRID, initial=(1, 2, 3))


@pytest.mark.numpy_2_6
def test_minmax_has_numpys_parameters_and_answers():
    parameters = list(inspect.signature(fk.minmax).parameters.values())
    assert parameters[:-1] == list(inspect.signature(np.minmax).parameters.values())
    for args in [(), (0,), ((1, 0), None, True), (1, None, False, (2, 8), GRID > 2)]:
        for got, want in zip(fk.minmax(GRID, *args), np.minmax(GRID, *args), strict=True):
            assert_same(got, want)
