import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from support.arrays import assert_same, contest_values, generators, laid_out, pick, random_shape
from support.backends import require_gpu, require_module

import fastkern as fk

RNG = np.random.default_rng(0)
DTYPES = ["?", "u1", "i8", "f2", "f4", "f8"]


def mixed_arrays(rng):
    shapes = [
        (*random_shape(rng, 300, 3), pick(rng, [1, 2, 12, 64])) for _ in range(rng.integers(1, 9))
    ]
    return [
        laid_out(rng, contest_values(rng, shape, np.dtype(pick(rng, DTYPES)))) for shape in shapes
    ]


def assert_all_same(got, want):
    assert len(got) == len(want)
    for one, other in zip(got, want, strict=True):
        assert type(one) is type(other)
        if isinstance(one, tuple):
            assert_all_same(one, other)
        elif isinstance(one, bytes):
            assert one == other
        else:
            assert_same(one, other)


@given(rng=generators)
def test_reductions_and_copies_match_a_loop_over_numpy(backend, rng):
    arrays, axis = mixed_arrays(rng), pick(rng, [None, 0, -1])
    for ours, numpys, options in [
        (fk.argmax, np.argmax, {"axis": axis}),
        (fk.min, np.min, {"axis": axis, "keepdims": pick(rng, [False, True])}),
        (fk.ascontiguousarray, np.ascontiguousarray, {}),
        (fk.copy, np.copy, {"order": pick(rng, "CFK")}),
        (fk.tobytes, np.ndarray.tobytes, {"order": pick(rng, "CFA")}),
    ]:
        assert_all_same(
            backend.batch(ours, arrays, **options), [numpys(a, **options) for a in arrays]
        )


@given(rng=generators)
@pytest.mark.filterwarnings("ignore:overflow encountered")  # The data has extreme values.
def test_other_functions_match_a_loop_over_single_calls(backend, rng):
    arrays = mixed_arrays(rng)
    for function, options in [
        (pick(rng, [fk.max_with_index, fk.minmax, fk.argminmax]), {"axis": pick(rng, [None, 0])}),
        (pick(rng, [fk.fwht, fk.ifwht]), {"n": 24, "signs": rng.choice([-1, 1], 24).tolist()}),
        (fk.fwht, {"dtype": pick(rng, ["f8", "c16"])}),
        (fk.fwhtn, {"axes": pick(rng, [(), (-1,)])}),
        (fk.tobytes, {"limit": 7}),
    ]:
        single = getattr(backend, function.__name__)
        assert_all_same(
            backend.batch(function, arrays, **options), [single(a, **options) for a in arrays]
        )


@given(rng=generators)
def test_top_k_and_skipna_match_a_loop_over_single_calls(cpu_or_cuda, rng):
    arrays = [a for a in mixed_arrays(rng) if a.shape[-1] > 1]
    assert_all_same(
        cpu_or_cuda.batch(fk.top_k, [*arrays, np.eye(2)], 2)[:-1], [fk.top_k(a, 2) for a in arrays]
    )
    got = cpu_or_cuda.batch(fk.argminmax, [*arrays, np.full(3, np.nan)], skipna=True)
    assert_all_same(got[:-1], [fk.argminmax(a, skipna=True) for a in arrays])
    assert got[-1] == (-1, -1)


def test_pairs_of_outs_are_written_and_are_restored_after_an_error():
    outs = [(np.zeros(2), np.zeros(2, int)), (np.zeros(2), np.zeros(2, int))]
    with pytest.raises(ValueError, match=r"^arrays\[1\]"):
        fk.batch(fk.max_with_index, [np.eye(2), np.eye(3)], 0, out=outs)
    assert not np.any(outs)
    fk.batch(fk.max_with_index, [np.eye(2), -np.eye(2)], 0, out=outs)
    assert np.array_equal(outs, [[[1, 1], [0, 1]], [[0, 0], [1, 0]]])


def test_positional_arguments_reach_each_call(backend):
    arrays = [RNG.integers(-9, 9, (3, n)) for n in (2, 8)]
    assert_all_same(backend.batch(fk.argmax, arrays, 1), [a.argmax(1) for a in arrays])
    want = [fk.hadamard(4)[:, :3] @ a for a in arrays]
    assert_all_same(backend.batch(fk.fwht, arrays, 4, 0), want)
    assert fk.batch(divmod, [7, 9], 4) == [(1, 3), (2, 1)]


def test_arrays_of_many_axes_and_more_arrays_than_one_window(cpu):
    arrays = [RNG.integers(0, 99, (2,) * (i % 12)).T for i in range(2100)]
    assert cpu.batch(fk.argmax, arrays) == [a.argmax() for a in arrays]
    with pytest.raises(ValueError, match=r"^arrays\[2100\]"):
        fk.batch(fk.argmax, [*arrays, np.ones(0)])


def test_each_out_is_returned_and_may_be_its_own_input(backend):
    arrays = [RNG.standard_normal(n, "f4") for n in (4, 12, 2**19)]
    want, outs = [backend.fwht(a) for a in arrays], [arrays[0], None, arrays[2]]
    got = backend.batch(fk.fwht, arrays, out=outs)
    assert_all_same(got, want)
    assert got[0] is outs[0]
    assert got[2] is outs[2]


@pytest.mark.cuda
def test_cuda_arrays_and_host_arrays_mix():
    require_gpu()
    arrays = [RNG.standard_normal((5, 8), "f4") for _ in range(4)]
    found = fk.batch(fk.nanargmax, [arrays[0], *map(fk.to_device, arrays[1:])], axis=1)
    assert_all_same([found[0], *(i.to_numpy() for i in found[1:])], [a.argmax(1) for a in arrays])


def test_threads_share_many_small_arrays():
    arrays = list(RNG.standard_normal((500, 4096), "f4"))
    with fk.config(threads=3):
        assert fk.batch(fk.argmax, arrays) == [a.argmax() for a in arrays]
    assert fk.last_route().threads == 3


@pytest.mark.framework
def test_lists_series_tensors_and_other_callables_are_taken():
    torch = require_module("torch")
    arrays = [[1, 7], pd.Series([9, np.nan]), torch.tensor([[2, 5]]), np.array([3, 1])]
    assert fk.batch(fk.max, iter(arrays)) == [7, 9, 5, 3]
    assert type(fk.batch(fk.fwht, arrays)[2]) is torch.Tensor
    assert fk.batch(np.sum, [[1, 2], [3]], keepdims=True) == [[3], [3]]
    assert fk.batch(fk.argmax, []) == []


@pytest.mark.parametrize(
    ("function", "last", "options", "error"),
    [
        (fk.fwht, np.ones(7), {}, ValueError),
        (fk.fwht, np.array(["text"]), {"dtype": "c16"}, TypeError),
        (fk.max, np.ones(4), {"axis": 1}, np.exceptions.AxisError),
        (fk.max, np.ones((4, 0)), {"axis": 1}, ValueError),
        (fk.nanargmax, np.full((4, 1), np.nan), {"axis": 1}, ValueError),
    ],
)
def test_error_names_the_position_and_nothing_is_written(function, last, options, error):
    arrays = [np.ones((4, 4)), np.ones((4, 4)).tolist(), last]
    outs = [np.full_like(function(a, **options), 77) for a in arrays[:2]]
    with pytest.raises(error, match=r"^arrays\[2\]: \w"):
        fk.batch(function, arrays, out=[*outs, None], **options)
    assert all((out == 77).all() for out in outs)
    fk.batch(function, arrays[:2], out=outs, **options)
    assert_all_same(outs, [function(a, **options) for a in arrays[:2]])


def test_all_nan_slices_warn_as_in_a_loop():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fk.batch(fk.nanmax, [np.full(3, np.nan), np.ones(3), np.full(3, np.nan)])
    assert [str(warning.message) for warning in caught] == ["All-NaN slice encountered"] * 2


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (fk.copyto, {}, TypeError, "one array"),
        (fk.copy, {"out": [None]}, TypeError, "takes no out"),
        (fk.argmax, {"out": []}, ValueError, "0 items"),
        (fk.argmax, {"axes": 0}, TypeError, "axes"),
    ],
)
def test_bad_arguments_of_batch_itself(function, options, error, message):
    with pytest.raises(error, match=message):
        fk.batch(function, [np.ones(2)], **options)


def test_overlapping_calls_give_the_loops_result(cpu):
    def twice(x):
        return [x, x], [x, x]

    def head_of_a_large_array(x):
        return [x, x[:4]], [x, x[:4]]

    def each_into_the_next(x):
        rows = list(x.reshape(8, -1))
        return rows[:-1], rows[1:]

    def one_out_for_all(x):
        rows = list(x.reshape(8, -1))
        return rows[1:], [rows[0]] * 7

    def read_after_the_write(x):
        return [x[:-8].reshape(-1, 8), pd.Series(x[:8], copy=False)], [x[:-8].reshape(-1, 8), None]

    start = RNG.integers(-9, 9, 2**19).astype("f4")
    for layout in (
        twice,
        head_of_a_large_array,
        each_into_the_next,
        one_out_for_all,
        read_after_the_write,
    ):
        got, want = start.copy(), start.copy()
        looped = [fk.fwht(a, out=out) for a, out in zip(*layout(want), strict=True)]
        arrays, outs = layout(got)
        assert_all_same(cpu.batch(fk.fwht, arrays, out=outs), looped)
        assert_same(got, want)


def test_out_that_is_also_the_signs_reaches_the_later_calls():
    signs, x = np.array([1.0, -1.0]), np.array([1.0, 2.0])
    results = fk.batch(fk.fwht, [x, x], signs=signs, out=[signs, None])
    assert [result.tolist() for result in results] == [[-1, 3], [5, -7]]


@pytest.mark.framework
def test_tensors_that_overlap_give_the_loops_result():
    x = require_module("torch").tensor([1.0, 2.0, 3.0, 4.0]).repeat(2**17)
    want = fk.fwht(x)
    fk.fwht(want[:4], out=want[:4])
    fk.batch(fk.fwht, [x, x[:4]], out=[x, x[:4]])
    assert x.equal(want)


def refilling(buffer):
    for peak in range(4):
        buffer[...] = np.arange(4) == peak
        yield buffer


def test_iterable_that_refills_one_buffer_is_read_item_by_item():
    class Loader:
        def __iter__(self):
            return refilling(np.zeros(4))

    for function in (fk.argmax, np.argmax):
        assert fk.batch(function, refilling(np.zeros(4))) == [0, 1, 2, 3]
        assert fk.batch(function, Loader()) == [0, 1, 2, 3]


@pytest.mark.parametrize("last", [np.ones(7), np.ones(4)], ids=["bad array", "too few outs"])
def test_error_in_calls_that_run_in_order_restores_each_out(last):
    x = np.array([1.0, 2.0, 3.0, 4.0])
    with pytest.raises(ValueError, match=r"^arrays\[2\]: fwht|^out has 2 items"):
        fk.batch(fk.fwht, iter([x, x, last]), out=[x, x] + [None] * (len(last) == 7))
    assert x.tolist() == [1, 2, 3, 4]


def test_errors_keep_their_type_and_attributes(tmp_path):
    with pytest.raises(json.JSONDecodeError) as undecodable:
        fk.batch(json.loads, ["1", "{"])
    assert (undecodable.value.doc, undecodable.value.pos) == ("{", 1)
    with pytest.raises(FileNotFoundError) as missing:
        fk.batch(open, [str(tmp_path / "absent")])
    assert (missing.value.errno, missing.value.filename) == (2, str(tmp_path / "absent"))
    with pytest.raises(np.exceptions.AxisError, match=r"^arrays\[1\]: axis 1") as bad_axis:
        fk.batch(fk.argmax, [np.eye(2), np.ones(2)], axis=1)
    assert (bad_axis.value.axis, bad_axis.value.ndim) == (1, 1)
