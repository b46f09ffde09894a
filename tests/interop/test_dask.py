import weakref
from dataclasses import replace

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from support.arrays import FLOAT8S, assert_same, contest_values, generators, pick
from support.interpreters import python
from support.quantize_cases import draw_options, draw_values
from support.quantize_reference import assert_same_parts
from support.reduce_reference import random_axes

import fastkern as fk


@pytest.fixture(autouse=True)
def on_this_thread():
    """So that last_route tells of the tasks."""
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(rng, a):
    cuts = [np.sort(rng.integers(0, extent + 1, rng.integers(0, 4))) for extent in a.shape]
    return da.from_array(
        a,
        [
            tuple(np.diff([0, *at, extent]).tolist())
            for at, extent in zip(cuts, a.shape, strict=True)
        ],
    )


def assert_lazily_same(lazy, want):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (want.shape, want.dtype)
    fk.argmax([0])
    assert_same(np.asarray(lazy.compute()), np.asarray(want))
    assert fk.last_route().backend == fk.get_config().isa


@settings(max_examples=100)
@given(rng=generators)
def test_transforms_have_the_bits_of_a_single_call(rng):
    length, axis = pick(rng, [1, 8, 64, 256, 48, 80, 160]), pick(rng, [0, 1, -1])
    is_power = length & (length - 1) == 0
    shape = [length + pick(rng, [0, 0, 5, -length // 3]), 3][:: 1 if axis == 0 else -1]
    values = rng.standard_normal(shape) if is_power else rng.integers(-9, 9, shape)
    x = (9 * values).astype(pick(rng, ["f2", "f4", "c8", "i4"]))
    options = {
        "n": length,
        "axis": axis,
        "norm": pick(rng, [None, "ortho", "forward"]),
        "block": pick(rng, [None, None, max(1, length // 4)]),
    }
    options["signs"] = pick(
        rng, [None, rng.choice([-1, 1], length), rng.choice([-1, 1], options["block"] or length)]
    )
    options |= (
        {"order": pick(rng, ["natural", "natural", "sequency"])}
        if is_power
        else {"matrix": pick(rng, [None, "quarot"])}
    )
    options |= (
        {"dtype": "i8"}
        if x.dtype == "i4" and options["norm"] != "ortho"
        else {"scale": pick(rng, [None, 0.3])}
    )
    function = pick(rng, [fk.fwht, fk.ifwht])
    assert_lazily_same(function(chunked(rng, x), **options), function(x, **options))


@pytest.mark.parametrize("function", [fk.fwht, fk.ifwhtn])
def test_kronecker_products_span_chunks(function):
    rng = np.random.default_rng(0)
    x, options = rng.integers(-9, 9, (4, 144 * 8)), {"matrix": "kronecker", "dtype": "i8"}
    assert_lazily_same(function(chunked(rng, x), **options), function(x, **options))


@settings(max_examples=30)
@given(rng=generators)
def test_several_axes_are_scaled_and_rounded_once(rng):
    x, function = rng.standard_normal((16, 3, 30)).astype("f2"), pick(rng, [fk.fwhtn, fk.ifwhtn])
    options = {"s": (16, 32), "axes": (0, -1), "norm": "ortho"}
    assert_lazily_same(function(chunked(rng, x), **options), function(x, **options))


def test_no_task_holds_a_whole_axis():
    sizes, peak = [], np.arange(28 * 2**10) == 12_345
    signal = fk.ifwht(peak, norm="forward") + np.random.default_rng(0).random(peak.size) - 0.5
    with dask.callbacks.Callback(posttask=lambda key, result, *_: sizes.append(np.size(result))):
        spectrum = fk.fwht(da.from_array(signal, chunks=1500), norm="forward")
        assert fk.argabsmax(spectrum).compute() == 12_345
    assert 0 < max(sizes) <= 1500


@settings(max_examples=200)
@given(rng=generators)
def test_reductions_keep_numpys_ties_and_nans_across_chunks(rng):
    shape = rng.integers(1, 12, rng.integers(1, 4))
    a = contest_values(rng, tuple(shape), np.dtype(pick(rng, ["?", "i1", "f2", "f8", "M8[s]"])))
    names = [
        "argmax",
        "argmin",
        "max",
        "min",
        "max_with_index",
        "min_with_index",
        "argminmax",
        "minmax",
        "nanargmax",
        "nanargmin",
        "nanmax",
        "nanmin",
    ]
    name = pick(rng, names + ["argabsmax", "absmax"] * (a.dtype.kind != "M"))
    axis = pick(rng, [None, 0, -1, random_axes(rng, a.ndim)])
    options = {"keepdims": pick(rng, [False, True])}
    if "index" in name or "minmax" in name:
        options["skipna"] = pick(rng, [False, True])
    lazy = getattr(fk, name)(chunked(rng, a), axis, **options)
    try:
        want = getattr(fk, name)(a, axis, **options)
    except (ValueError, RuntimeWarning) as all_nan:
        with pytest.raises(type(all_nan), match="All-NaN"):
            lazy.compute()
        return
    if isinstance(want, tuple):
        assert type(lazy) is type(want)
    for got, expected in (
        zip(lazy, want, strict=True) if isinstance(want, tuple) else [(lazy, want)]
    ):
        assert_lazily_same(got, expected)


@settings(max_examples=100)
@given(rng=generators)
def test_top_k_keeps_its_ties_and_nans_across_chunks(rng):
    shape = rng.integers(1, 20, rng.integers(1, 4))
    a = contest_values(rng, tuple(shape), np.dtype(pick(rng, ["?", "i1", "f2", "f8", "M8[s]"])))
    options = {"axis": pick(rng, [None, 0, -1]), "mode": pick(rng, ["largest", "smallest"])}
    k = rng.integers(1 + (a.size if options["axis"] is None else a.shape[options["axis"]]))
    x = pick(rng, [chunked(rng, a), da.from_array(a, 3)])
    for got, want in zip(fk.top_k(x, k, **options), fk.top_k(a, k, **options), strict=True):
        assert_lazily_same(got, want)


def test_no_task_of_top_k_holds_more_than_a_chunk():
    sizes, a = [], np.random.default_rng(0).permutation(50_000)
    with dask.callbacks.Callback(posttask=lambda key, result, *_: sizes.append(np.size(result))):
        assert fk.top_k(da.from_array(a, 500), 9).values.compute().tolist() == sorted(a)[:-10:-1]
    assert 0 < max(sizes) <= 500


@settings(max_examples=100)
@given(rng=generators)
def test_quantize_and_dequantize_have_the_bytes_of_a_single_call(rng):
    name, options, length = draw_options(rng, 600)
    a = draw_values(rng, (*pick(rng, [(), (5,), (140,), (3, 50)]), length), options)
    want = fk.quantize(a, name, **options)
    q = fk.quantize(chunked(rng, a), name, **options)
    parts = dask.compute(q.codes, q.scales, q.global_scale)
    assert (q.codes.shape, q.scales.shape) == (want.codes.shape, want.scales.shape)
    assert_same_parts(replace(q, codes=parts[0], scales=parts[1], global_scale=parts[2]), want)
    stored = replace(want, codes=chunked(rng, want.codes), scales=chunked(rng, want.scales))
    assert_lazily_same(fk.dequantize(pick(rng, [q, stored]), "f2"), fk.dequantize(want, "f2"))


def test_copies_stay_lazy_and_bad_arguments_raise_at_once():
    x = da.arange(24, chunks=12).reshape(4, 6).T
    for function in (fk.ascontiguousarray, fk.asfortranarray, fk.copy):
        assert_lazily_same(function(x), x.compute())
    for error, message, call in [
        (ValueError, "length 6", lambda: fk.fwht(x, axis=0)),
        (np.exceptions.AxisError, "axis 2", lambda: fk.fwht(x, axis=2)),
        (np.exceptions.AxisError, "axis 2", lambda: fk.argmax(x, 2)),
        (ValueError, "more than the 4", lambda: fk.top_k(x, 5)),
        (TypeError, "real floats", lambda: fk.quantize(x, "int8")),
        (ValueError, "block of 32", lambda: fk.quantize(x / 2, "mxfp4")),
        (ValueError, "at least 2", lambda: fk.quantize(da.ones(16), "nvfp4", global_scale=0)),
        (
            ValueError,
            "need",
            lambda: fk.dequantize(
                fk.Quantized(x.astype("i1"), da.ones(6, dtype="f4"), None, "int8")
            ),
        ),
        (TypeError, "lazy", lambda: fk.fwht(x, out=np.empty((6, 4)))),
        (ValueError, "compute_chunk_sizes", lambda: fk.fwht(x[x > 3])),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.slow
def test_cluster_handles_arrays_several_times_its_memory(tmp_path):
    """On two workers of 450 MB, one transform has 2 GiB, and the other arrays have 4 GiB."""
    (tmp_path / "cluster.py").write_text(
        """
import dask.array as da, distributed, numpy as np, fastkern as fk

def one_at(block_id=None):
    chunk = np.zeros(2**21, "f4")
    chunk[12345] = block_id[0] == 77
    return chunk

def plane(block_id=None):
    return np.eye(1024, k=block_id[0], dtype="f4")[None] * 1.5

if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    cluster = distributed.LocalCluster(n_workers=2, memory_limit="450MB", **options)
    with cluster, distributed.Client(cluster):
        x = da.map_blocks(one_at, chunks=((2**21,) * 256,), meta=np.empty(0, "f4"))
        spectrum, places = fk.fwht(x), np.random.default_rng(0).integers(0, 2**29, 50)
        least, samples = da.compute(fk.min_with_index(spectrum), spectrum[np.sort(places)])
        planes = da.map_blocks(plane, chunks=((1,) * 1024, 1024, 1024), meta=x._meta[None, None])
        assert fk.argmax(planes, 0)[0].compute().tolist() == list(range(1024))
        assert fk.top_k(planes, 2, axis=0).indices[:, 0, 9].compute().tolist() == [9, 0]
        decoded = fk.dequantize(fk.quantize(planes, "nvfp4"))
        assert abs(decoded.sum(dtype="f8").compute() - 1.5 * 1024 * 1025 / 2) < 1
    parities = [int(place & (77 << 21 | 12345)).bit_count() % 2 for place in np.sort(places)]
    assert tuple(least) == (-1, 1) and samples.tolist() == [1 - 2 * odd for odd in parities]
"""
    )
    python(
        tmp_path / "cluster.py",
        DASK_TEMPORARY_DIRECTORY=tmp_path,
        FASTKERN_DEVICE="cpu",
        OMP_NUM_THREADS=1,
    )


@pytest.mark.parametrize("chunks", [2, 8])
def test_lazy_results_ignore_later_changes_to_their_arguments(chunks):
    x, matrix, signs = np.arange(8.0), fk.hadamard(4)[::-1].copy(), [1, -1] * 4
    n, scale, lengths = np.array(8), np.array(2.0), [np.array(8)]
    options = {"matrix": matrix, "signs": signs, "n": n, "scale": scale}
    lazy = da.from_array(x, chunks)
    pairs = [(f(lazy, **options), f(x, **options)) for f in (fk.fwht, fk.ifwht)]
    pairs.append((fk.fwhtn(lazy, lengths), fk.fwhtn(x, lengths)))
    matrix *= -1
    signs[0], n[...], scale[...], lengths[0][...] = 5, 4, 7, 4
    for got, want in pairs:
        assert_lazily_same(got, want)


@pytest.mark.parametrize("declared", [True, False])
def test_masked_items_are_skipped_by_reductions_and_refused_by_the_rest(declared):
    masked = np.ma.masked_equal([1.0, 2.0, 99.0, 99.0, 5.0, 3.0, 1.0, 1.0], 99)
    lazy = da.from_array(masked, 2, asarray=False, meta=None if declared else np.empty(0))
    assert fk.max(lazy).compute() == 5
    for function in (fk.argmax, fk.nanargmax, fk.argabsmax):
        assert function(lazy).compute() == 4
    for result in (
        fk.fwht(lazy),
        fk.ifwhtn(lazy),
        fk.top_k(lazy, 1).values,
        fk.quantize(lazy, "int8").codes,
    ):
        with pytest.raises(TypeError, match="mask"):
            result.compute()


@settings(max_examples=100)
@given(rng=generators)
def test_masked_chunks_give_the_answers_of_one_masked_array(rng):
    shape = rng.integers(1, 9, rng.integers(1, 4))
    values = contest_values(rng, tuple(shape), np.dtype(pick(rng, ["i1", "i8", "f4"])))
    a = np.ma.array(values, mask=rng.random(shape) < pick(rng, [0.1, 0.5, 0.9]))
    name = pick(rng, ["argmax", "max", "min_with_index", "argminmax", "absmax", "argabsmax"])
    options = {"axis": pick(rng, [None, 0, -1, random_axes(rng, a.ndim)]), "keepdims": True}
    options |= {"skipna": pick(rng, [False, True])} if "_" in name else {}
    got, want = (
        dask.compute(getattr(fk, name)(chunked(rng, a), **options))[0],
        getattr(fk, name)(a, **options),
    )
    for part, expected in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert_same(np.ma.getmaskarray(part), np.ma.getmaskarray(expected))
        assert_same(np.ma.filled(part, 0), np.ma.filled(expected, 0))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: fk.argmax(a, 1),
        lambda a: fk.argmin(a),
        lambda a: fk.max_with_index(a, 0),
        lambda a: fk.absmax(a, 0),
        lambda a: fk.top_k(a, 3, axis=0),
        lambda a: fk.top_k(a, 5, axis=None),
        lambda a: fk.top_k(a, 0),
        lambda a: fk.fwht(a),
        lambda a: fk.ifwht(a, 32, order="sequency", signs=np.arange(32)),
        lambda a: fk.fwhtn(a[:, :48].round(), axes=[1]),
        lambda a: fk.astype(a, "f2"),
        lambda a: fk.dequantize(fk.quantize(a, "nvfp4", rotate=32)),
        lambda a: fk.dequantize(fk.quantize(a, "sign")),
    ],
)
def test_chunk_sizes_may_be_unknown_and_turn_out_to_be_zero(function):
    a = np.random.default_rng(0).standard_normal((20, 64), np.float32)
    a[4:8, 0] = -1
    x = da.from_array(a, (4, 4))
    np.testing.assert_equal(dask.compute(function(x[x[:, 0] > 0]))[0], function(a[a[:, 0] > 0]))


def test_too_few_items_behind_unknown_sizes_are_refused_by_the_last_task():
    x = da.arange(9, chunks=3)
    with pytest.raises(ValueError, match="zero-size"):
        fk.argmax(x[x > 9]).compute()
    with pytest.raises(ValueError, match="more than the 2 items"):
        fk.top_k(x[x > 6], 3).values.compute()


@pytest.mark.parametrize("function", [fk.fwht, fk.ifwht])
@pytest.mark.parametrize("order", ["natural", "sequency", "dyadic"])
@pytest.mark.parametrize(("chunk", "block"), [(1, 64), (2, None), (8, None), (16, 128), (32, None)])
def test_every_order_spans_many_chunks_a_few_at_a_time(function, order, chunk, block):
    a, sizes = np.random.default_rng(0).standard_normal((256, 3), np.float32), []
    options = {"axis": 0, "order": order, "block": block, "signs": np.sign(a[:, 0])}
    with dask.callbacks.Callback(posttask=lambda key, result, *_: sizes.append(np.size(result))):
        assert_lazily_same(
            function(da.from_array(a, (chunk, 3)), **options), function(a, **options)
        )
    assert max(sizes[:-1]) <= 4 * 3 * chunk  # The last task joins the chunks of the result.


def count_tasks(x):
    return len(dict(dask.optimize(x)[0].dask))


def test_a_transforms_graph_grows_no_faster_than_its_work():
    assert count_tasks(fk.fwht(da.ones(200, chunks=100), n=2**20)) < 1000
    planes = da.zeros((4096, 1024, 1024), chunks=(1, -1, -1), dtype="f4")
    spectrum = fk.fwht(planes, axis=0)
    assert spectrum.chunks == planes.chunks
    assert len(spectrum.dask) < 4096 * 12
    assert count_tasks(fk.fwht(da.ones((64, 11008), chunks=(64, 1024)))) < 400
    assert count_tasks(fk.ifwht(da.ones(2**20, chunks=2**17), block=2, signs=[1, -1])) < 40


@pytest.mark.parametrize("function", [fk.argmax, lambda x: fk.top_k(x, 3).indices])
def test_a_tasks_size_does_not_depend_on_the_number_of_chunks(function):
    def largest_task(chunks):
        graph = dict(function(da.ones(10 * chunks, chunks=10)).dask)
        return max(len(cloudpickle.dumps(task)) for task in graph.values())

    assert largest_task(3000) < 1.1 * largest_task(300)


@pytest.mark.parametrize(
    ("order", "limit", "chunks"), [("C", 1, 1), ("C", 4, 2), ("F", 5, 3), ("C", 0, 1), ("C", 99, 6)]
)
def test_tobytes_computes_only_the_chunks_within_its_limit(order, limit, chunks):
    a, made = np.arange(36).reshape(6, 6), []
    x = da.from_array(a, (2, 3)).map_blocks(lambda chunk: made.append(0) or chunk, meta=a[:0, :0])
    assert fk.tobytes(x, order, limit=limit) == a.tobytes(order)[: limit * a.itemsize]
    assert len(made) == chunks


def test_nvfp4_keeps_no_chunk_between_its_two_passes():
    made, alive = [], []

    def make(block_id=None):
        chunk = np.random.default_rng(block_id).standard_normal((4, 64), np.float32)
        made.append(weakref.ref(chunk))
        alive.append(sum(ref() is not None for ref in made))
        return chunk

    x = da.map_blocks(make, chunks=((4,) * 50, (64,)), meta=np.empty((0, 0), "f4"))
    codes = fk.quantize(x, "nvfp4").codes.compute()
    assert max(alive) <= 2
    assert_same(codes, fk.quantize(x.compute(), "nvfp4").codes)


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "u8"])
@pytest.mark.parametrize("length", [64, 48])
def test_integer_sums_across_chunks_do_not_wrap(dtype, length):
    rng, most = np.random.default_rng(0), min(np.iinfo(dtype).max, 2**63 - 1)
    x = rng.integers(most // 2, most, (length, 4), dtype)
    signs = rng.choice([-1, 1], length)
    for function, options in [
        (fk.ifwht, {"axis": 0, "signs": signs}),
        (fk.fwht, {"axis": 0, "signs": signs, "norm": "forward"}),
        (fk.ifwhtn, {}),
    ]:
        options["dtype"] = "i8" if x.itemsize == 8 else "i4"
        assert_lazily_same(function(da.from_array(x, (8, 2)), **options), function(x, **options))


@pytest.mark.parametrize("chunks", [2, 4])
@pytest.mark.parametrize(
    ("function", "value", "dtype"),
    [(fk.fwht, 2**63, None), (fk.ifwht, 2**63, "i8"), (fk.ifwht, 2**31, "i4")],
)
def test_value_that_the_result_lacks_is_refused_by_its_task(function, value, dtype, chunks):
    lazy = function(da.from_array(np.full(4, value, "u8"), chunks), dtype=dtype)
    with pytest.raises(ValueError, match="cannot hold"):
        lazy.compute()


def test_values_come_in_native_byte_order():
    a = np.array([[1, 9], [7, 2]], ">f4")
    assert_lazily_same(fk.max_with_index(da.from_array(a, 1), 0).values, np.float32([7, 9]))


def test_write_that_cannot_reach_a_dask_array_is_refused():
    lazy = da.zeros(3)
    for call in (lambda: fk.copyto(lazy, np.ones(3)), lambda: fk.max(np.eye(3), 0, lazy)):
        with pytest.raises(TypeError, match="no memory to write to"):
            call()


@pytest.mark.parametrize("function", [fk.fwht, fk.fwhtn, fk.argmax, fk.copy, fk.asfortranarray])
def test_route_says_that_the_result_is_lazy(function):
    function(da.ones(4, chunks=2))
    assert fk.last_route().backend == "dask"
    assert "lazy" in fk.last_route().reason


def test_astype_casts_each_chunk_and_checks_its_arguments_at_once():
    a = np.random.default_rng(0).uniform(-500, 500, (9, 20))
    lazy = da.from_array(a, (4, 7))
    assert_lazily_same(fk.astype(lazy, "f2"), a.astype("f2"))
    assert_lazily_same(fk.astype(lazy, "u1", saturate=True), a.clip(0, 255).astype("u1"))
    assert_lazily_same(fk.ascontiguousarray(lazy.T, "f4"), a.T.astype("f4"))
    with pytest.raises(TypeError, match="cannot saturate"):
        fk.astype(lazy, "U4", saturate=True)


def test_nan_is_skipped_in_a_float_that_has_no_infinity():
    a = np.array([np.nan, np.nan, -448, np.nan]).astype(FLOAT8S[0])
    assert fk.nanargmax(da.from_array(a, 2)).compute() == 2
