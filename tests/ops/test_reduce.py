import warnings
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from support.arrays import (
    ALL_FLOATS,
    FILLER,
    FLOAT8S,
    FLOATS,
    INTEGERS,
    ORDERED,
    TIMES,
    assert_only_items_written,
    assert_same,
    assert_same_bits,
    blank,
    contest_values,
    extremes,
    generators,
    pick,
)
from support.backends import WrappingBackend
from support.reduce_reference import by_numpy, has_all_nan_slice, random_case

import fastkern as fk


@given(rng=generators)
def test_indices_match_numpy(backend, rng):
    a, axis, keepdims = random_case(rng)
    before = a.copy()
    want = [by_numpy(name, a, axis, keepdims=keepdims) for name in ("argmin", "argmax")]
    assert_same(backend.argmin(a, axis, keepdims=keepdims), want[0])
    assert_same(backend.argmax(a, axis, keepdims=keepdims), want[1])
    both = backend.argminmax(a, axis, keepdims=keepdims)
    assert_same(both.argmin, want[0])
    assert_same(both.argmax, want[1])
    assert_same_bits(a, before)


@given(rng=generators)
def test_values_match_numpy_over_any_axes(backend, rng):
    a, axis, keepdims = random_case(rng)
    if rng.random() < 0.5:
        axis = tuple(rng.permutation(a.ndim)[: rng.integers(a.ndim + 1)])
    both = backend.minmax(a, axis, keepdims=keepdims)
    for name in ("min", "max"):
        want = by_numpy(name, a, axis, keepdims=keepdims)
        assert_same(getattr(backend, name)(a, axis, keepdims=keepdims), want)
        assert_same(getattr(both, name), want)


@given(rng=generators)
def test_values_follow_the_layout_that_numpy_gives(isa, rng):
    a, axis, keepdims = random_case(rng, INTEGERS)
    got, want = isa.max(a, axis, keepdims=keepdims), np.max(a, axis, keepdims=keepdims)
    assert got.squeeze().strides == want.squeeze().strides


@given(rng=generators)
def test_values_come_with_their_indices(backend, rng):
    a, axis, keepdims = random_case(rng)
    name = pick(rng, ["min", "max"])
    got = getattr(backend, f"{name}_with_index")(a, axis, keepdims=keepdims)
    assert_same(got.values, by_numpy(name, a, axis, keepdims=keepdims))
    assert_same(got.indices, by_numpy(f"arg{name}", a, axis, keepdims=keepdims))


@given(rng=generators)
def test_nan_skipping_matches_numpy_in_results_errors_and_warnings(backend, rng):
    a, axis, keepdims = random_case(rng, [*ALL_FLOATS * 2, *TIMES, np.dtype("i2")])
    name, all_nan = pick(rng, ["min", "max"]), has_all_nan_slice(a, axis)
    warns = all_nan and not isinstance(backend, WrappingBackend)  # That would need a wait.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = getattr(backend, f"nan{name}")(a, axis, keepdims=keepdims)
    assert [(w.category, str(w.message)) for w in caught] == [
        (RuntimeWarning, "All-NaN slice encountered")
    ] * int(warns)
    assert_same(got, by_numpy(f"nan{name}", a, axis, keepdims=keepdims))
    with (
        pytest.raises(ValueError, match="All-NaN")
        if all_nan and a.dtype in ALL_FLOATS
        else nullcontext()
    ):
        got = getattr(backend, f"nanarg{name}")(a, axis, keepdims=keepdims)
        assert_same(got, by_numpy(f"nanarg{name}", a, axis, keepdims=keepdims))


@given(rng=generators)
def test_largest_magnitude_matches_numpy_on_unsigned_magnitudes(backend, rng):
    a, axis, keepdims = random_case(rng, [dtype for dtype in ORDERED if dtype.kind != "M"])
    magnitudes = a if a.dtype == bool else np.abs(a)
    if a.dtype.kind == "i":
        magnitudes = magnitudes.view(f"u{a.itemsize}")
    assert_same(
        backend.argabsmax(a, axis, keepdims=keepdims),
        by_numpy("argmax", magnitudes, axis, keepdims=keepdims),
    )


@given(rng=generators)
def test_out_of_any_layout_and_width_gets_only_its_items_written(backend, rng):
    a, axis, keepdims = random_case(rng)
    name = pick(rng, ["argmax", "min"])
    dtype = a.dtype if name == "min" else pick(rng, [np.dtype(bool), *INTEGERS[:-1]])
    want = np.asarray(by_numpy(name, a, axis, keepdims=keepdims)).astype(dtype)
    out, memory = blank(rng, want.shape, dtype)
    length = a.size if axis is None else a.shape[axis]
    if name == "argmax" and length - 1 > (1 if dtype.kind == "b" else np.iinfo(dtype).max):
        with pytest.raises(ValueError, match=f"cannot hold every index of {length} items"):
            backend.argmax(a, axis, out, keepdims=keepdims)
        assert (memory == FILLER).all()
        return
    assert getattr(backend, name)(a, axis, out, keepdims=keepdims) is out
    assert_same(out, want)
    assert_only_items_written(out, memory)


@pytest.mark.parametrize("dtype", [*FLOATS, FLOAT8S[0], TIMES[0]], ids=str)
def test_one_nan_wins_at_every_position_of_every_short_length(backend, dtype):
    for length in [*range(1, 70), 127, 128, 129, 300]:
        rows = np.tile(np.arange(length), (length, 1)).astype(dtype)
        np.fill_diagonal(rows, extremes(dtype)[0])
        for a, axis in ((rows, 1), (rows.T.copy(), 0)):
            assert np.array_equal(backend.argminmax(a, axis), [np.arange(length)] * 2)
            assert np.isnan(backend.minmax(a, axis)).all()
        assert [backend.argmax(row) for row in rows] == list(range(length))


@pytest.mark.parametrize("dtype", [*FLOATS, FLOAT8S[0], TIMES[0]], ids=str)
@pytest.mark.parametrize("length", [3, 16, 300])
def test_slices_that_start_with_nan_hide_no_other_slice(backend, dtype, length):
    for exception in (0, 1, 31, 32, 698, 699):
        a = np.tile(np.arange(length) // (length - 1), (700, 1)).astype(dtype)
        a[np.arange(700) != exception, 0] = extremes(dtype)[0]
        lows, highs = backend.argminmax(a, 1)
        assert not lows.any()
        assert (np.flatnonzero(highs).tolist(), highs[exception]) == ([exception], length - 1)


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "f8", "m8[s]"])
@pytest.mark.parametrize("length", [16, 33, 64, 100, 500])
def test_rows_that_are_searched_together_keep_their_own_first_winner(backend, dtype, length):
    a = np.triu(np.ones((length, length), np.int64)).astype(dtype)
    assert_same(backend.argmax(a, 1), np.arange(length))
    assert_same(backend.argmin(a[:, ::-1].copy()[1:], 1), np.arange(length - 1, 0, -1))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_long_rows_of_16_bit_floats_of_either_sign_or_both(backend, dtype):
    rng = np.random.default_rng(0)
    for low, high in ((1, 200), (-200, -1), (-200, 200)):
        a = rng.uniform(low, high, (len(extremes(dtype)) + 1, 5000)).astype(dtype)
        np.fill_diagonal(a[1:, 3001:], extremes(dtype))
        for name in ("argmax", "argmin", "max", "min"):
            assert_same(getattr(backend, name)(a, 1), by_numpy(name, a, 1))
        assert_same(backend.argabsmax(a, 1), by_numpy("argmax", abs(a), 1))


def test_one_true_is_found_at_every_position(backend):
    for length in (100, 128, 129, 256, 257, 300, 700):
        rows = np.eye(length + 1, length, dtype=bool)
        want = [*range(length), 0]
        assert backend.argmax(rows, 1).tolist() == backend.argmin(~rows, 1).tolist() == want


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_first_nan_wins_late_in_a_long_array(backend, dtype):
    a = np.random.default_rng(1).standard_normal(300_000).astype(dtype)
    a[[10, 20, -5000, -3]] = np.inf, -np.inf, np.nan, np.nan
    assert backend.argminmax(a) == (295_000, 295_000)
    assert (backend.nanargmax(a), backend.nanargmin(a)) == (10, 20)


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
def test_constant_data_gives_index_zero_whatever_the_value(backend, dtype):
    for value in extremes(dtype):
        a = np.full((300, 70), value)
        for axis in (None, 0, 1):
            assert not np.any(backend.argminmax(a, axis))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "i8"])
def test_first_of_tied_maxima_wins_across_every_boundary(backend, dtype):
    length = 70_000
    edges = (
        {2**k for k in range(1, 17)} | {length * i // 28 for i in range(1, 28)} | {252, 504, 65532}
    )
    for edge in sorted(edges):
        a = np.zeros(length, dtype)
        a[[edge - 1, edge, -1]] = 1
        assert backend.argmax(a) == edge - 1
    columns = np.zeros((length, 2 * len(edges)), dtype)
    firsts = np.array([edge + side for edge in edges for side in (-1, 0)])
    columns[[firsts, firsts + 1, firsts * 0 - 1], np.arange(len(firsts))] = 1
    assert_same(backend.argmax(columns, 0), firsts)


def test_ties_follow_logical_order_in_a_transposed_view(backend):
    a = np.zeros((300, 200), "f4")
    a[5, 100] = a[250, 7] = 1
    assert backend.argmax(a.T) == 7 * 300 + 250
    assert backend.argmax(a[::-1]) == 49 * 200 + 7


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_zeros_tie_and_subnormals_are_not_zero(backend, dtype):
    a = np.array([-0.0, 0.0] * 50).astype(dtype)
    assert backend.argminmax(a) == backend.argminmax(-a) == (0, 0)
    assert np.signbit(backend.max(a[::2]))
    a[77] = extremes(dtype)[3]
    assert backend.argmax(a) == backend.argmin(-a) == backend.argabsmax(-a) == 77


def test_64_bit_integers_that_differ_by_one_are_told_apart(backend):
    for dtype, base in (("i8", 2**62), ("u8", 2**63 - 1), ("u8", 2**64 - 2)):
        a = np.full(100, base, dtype)
        a[61] += np.array(1, dtype)
        assert backend.max_with_index(a) == (base + 1, 61)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_ties_with_the_worst_infinity_as_in_numpy(backend, dtype):
    a = np.array([np.nan] * 500 + [-np.inf]).astype(dtype)
    assert backend.nanargmax(a) == backend.nanargmin(-a) == 0
    assert backend.nanmax(a) == -np.inf


def test_nan_loses_to_every_number_of_a_float_that_has_no_infinity(backend):
    a = np.array([np.nan] * 500 + [-448]).astype(FLOAT8S[0])
    assert backend.nanargmax(a) == backend.nanargmin(-a) == 500


def test_all_nan_slice_leaves_out_unchanged(backend):
    a, out = np.ones((5000, 3)), np.full(5000, 9)
    a[-1] = np.nan
    with pytest.raises(ValueError, match="All-NaN"):
        backend.nanargmax(a, 1, out)
    assert (out == 9).all()


def test_out_may_overlap_the_input(backend):
    a = np.random.default_rng(2).integers(0, 1000, (5000, 5))
    want = a.argmax(1)
    assert_same(backend.argmax(a, 1, a[::-1, 2]), want)
    want = a.max(0)
    assert_same(backend.max(a, 0, a[1]), want)


def test_field_of_a_packed_record_and_odd_strides_of_single_items(backend):
    records = np.zeros((40, 50), [("tag", "u1"), ("value", "f8")])
    records["value"] = np.random.default_rng(3).standard_normal((40, 50))
    odd = np.lib.stride_tricks.as_strided(records["value"], (40, 1, 50), (450, 7, 9))
    for axis in (None, 0, 1, 2):
        assert_same(backend.argmax(odd, axis), odd.argmax(axis))


def test_memory_mapped_input_gives_a_plain_array(cpu, tmp_path):
    a = np.random.default_rng(4).standard_normal((70, 90))
    a.tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", a.dtype, "r", shape=a.shape)
    assert_same(cpu.argmax(mapped, 0), a.argmax(0))


def test_zero_dimensions_and_empty_results(backend):
    assert_same(backend.argmax(np.array(3.0)), np.intp(0))
    assert_same(backend.max(np.array(3, np.longlong)), np.longlong(3))
    assert_same(backend.argmax(np.ones((0, 4)), 1), np.ones((0, 4)).argmax(1))


def test_aliases():
    assert (fk.amax, fk.amin) == (fk.max, fk.min)


@pytest.mark.parametrize(
    ("shape", "axis"), [((5,), 0), ((3, 70), 0), ((70, 3), 1), ((600_000, 3), 0), ((9, 40), None)]
)
def test_a_true_of_any_byte_is_returned_as_one(backend, shape, axis):
    a = np.full(shape, 2, np.uint8).view(bool)
    for name in ("max_with_index", "min_with_index"):
        values, _ = getattr(backend, name)(a, axis)
        assert (np.asarray(values).view(np.uint8) == 1).all()


def assert_all_reductions_match(backend, a, axis):
    for name in ("argmin", "argmax", "min", "max"):
        assert_same(getattr(backend, name)(a, axis), by_numpy(name, a, axis))
    assert_same(backend.argminmax(a, axis).argmax, by_numpy("argmax", a, axis))
    assert_same(backend.max_with_index(a, axis).values, by_numpy("max", a, axis))
    if not has_all_nan_slice(a, axis):
        assert_same(backend.nanargmin(a, axis), by_numpy("nanargmin", a, axis))


@given(rng=generators)
def test_few_adjacent_columns_in_a_middle_axis(cpu, rng):
    shape = (rng.integers(2, 300), pick(rng, [2, 3, 17, 70]), pick(rng, [2, 3, 5, 9, 20, 41, 100]))
    a = contest_values(rng, shape, pick(rng, ORDERED))[..., pick(rng, [0, 0, 1]) :]
    assert_all_reductions_match(cpu, a, pick(rng, [0, 1, 1]))


def test_pooling(cpu):
    a = contest_values(np.random.default_rng(0), (3, 9, 2, 33, 2, 12), np.dtype("f4"))
    assert_same(cpu.max(a, (2, 4)), by_numpy("max", a, (2, 4)))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8"])
@pytest.mark.parametrize("shape", [(2,) * 16, (3, 2, 5, 4, 3, 7, 2, 5, 3)])
def test_many_short_axes_in_another_order(cpu, shape, dtype):
    rng = np.random.default_rng(1)
    a = contest_values(rng, shape, np.dtype(dtype))
    for view in (a.T, a[::-1].transpose(rng.permutation(a.ndim))):
        for axis in (None, 3):
            assert_all_reductions_match(cpu, view, axis)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1"])
def test_rows_with_and_without_an_unbeatable_item_alternate(cpu, dtype):
    rng = np.random.default_rng(2)
    a = rng.integers(100, size=(60, 5000)).astype(dtype)
    a[rng.random(a.shape) < rng.choice([0, 0.0003, 0.01], (60, 1))] = (
        255 if dtype == "u1" else np.nan
    )
    assert_same(cpu.argmax(a, 1), a.argmax(1))
