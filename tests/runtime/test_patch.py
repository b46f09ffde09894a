"""A patched program behaves as before."""

import copy
import inspect
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from support.arrays import BFLOAT16, contest_values, generators, laid_out, pick, random_shape
from support.backends import require_module
from support.interpreters import run_script, run_with_gpu
from support.reduce_reference import random_axes

import fastkern as fk
from fastkern._patch.patching import REPLACEMENTS

ORIGINALS = {name: getattr(np, name) for name in REPLACEMENTS}
REDUCTIONS = [name for name in ORIGINALS if "max" in name or "min" in name]
GRID = np.random.default_rng(0).standard_normal((200, 100), np.float32)


@pytest.fixture(autouse=True)
def leaves_no_patch():
    yield
    assert not fk.is_patched()
    assert all(getattr(np, name) is original for name, original in ORIGINALS.items())


def described(result):
    if isinstance(result, tuple):
        return type(result), [described(part) for part in result]
    if not isinstance(result, (np.ndarray, np.generic)):
        return type(result), repr(result)
    layout = [
        stride for stride, extent in zip(result.strides, result.shape, strict=True) if extent > 1
    ]
    items = repr(result.tolist()) if result.dtype.kind in "fcO" else result.tobytes()
    return (
        type(result),
        result.dtype,
        result.dtype.char,
        result.shape,
        result.size and layout,
        result.flags.writeable,
        items,
    )


def outcome(call):
    """Everything that a program can see of a call."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = described(call())
        except Exception as error:
            result = type(error), str(error)
    return result, [(w.category, str(w.message), w.filename, w.lineno) for w in caught]


def assert_unchanged(call):
    want = outcome(call)
    with fk.patch():
        assert outcome(call) == want


def count_native_calls():
    return sum(replacement.count_calls()[0] for replacement in REPLACEMENTS.values())


DTYPES = ["?", "i1", "u2", "i4", "q", "l", "f2", "f4", "f8", ">f4", "c8", "M8[s]", "m8[s]"]


@settings(max_examples=600)
@given(rng=generators)
def test_reductions_give_the_same_results_errors_and_warnings(rng):
    dtype = np.dtype(pick(rng, [*DTYPES[:9], "M8[s]"]))
    a = laid_out(rng, contest_values(rng, random_shape(rng, 3000, 3), dtype))
    name, options = pick(rng, REDUCTIONS), {}
    options["axis"] = pick(rng, [None, None, 0, -1, 5, True, np.int8(0), random_axes(rng, a.ndim)])
    options |= pick(
        rng, [{}] * 5 + [{"keepdims": True}, {"keepdims": 1}, {"initial": 0}, {"skipna": True}]
    )
    assert_unchanged(lambda: getattr(np, name)(a, **options))


@settings(max_examples=400)
@given(rng=generators)
def test_copies_and_casts_give_the_same_results_errors_and_warnings(rng):
    values = rng.standard_normal(random_shape(rng, pick(rng, [3000, 60_000]), 3)) * pick(
        rng, [1e-7, 9, 1e5, 1e30]
    )
    if values.size and rng.random() < 0.2:
        values.flat[0] = pick(rng, [np.nan, np.inf])
    with np.errstate(all="ignore"):
        a = laid_out(rng, np.asarray(values).astype(pick(rng, DTYPES)))
    dtype, order = pick(rng, [None, a.dtype, BFLOAT16, np.float16, *DTYPES]), pick(rng, "CFAKZ")
    casting, under = (
        pick(rng, ["unsafe", "same_kind", "no"]),
        pick(rng, ["ignore", "ignore", "warn"]),
    )

    def copyto():
        dst = np.zeros(a.shape, dtype)
        return np.copyto(dst, a, casting), dst

    with np.errstate(under=under):
        assert_unchanged(copyto)
        assert_unchanged(lambda: np.copy(a, order))
        for name in {"ascontiguousarray", "asfortranarray", "astype"} & set(ORIGINALS):
            assert_unchanged(lambda name=name: (result := getattr(np, name)(a, dtype), result is a))


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.argmax(GRID, 0),
        lambda: np.nanmin(GRID.T, axis=(0, 1), keepdims=True),
        lambda: np.amax(GRID.view(np.int16)),
        lambda: np.copy(GRID.T, order="C"),
        lambda: np.ascontiguousarray(GRID.T, np.float16),
        lambda: np.asfortranarray(GRID),
        lambda: np.copyto(np.empty(GRID.shape), GRID),
    ],
)
def test_ordinary_calls_run_a_kernel(call):
    before = count_native_calls()
    fk.argmax([0])
    assert_unchanged(call)
    assert count_native_calls() == before + 1
    assert fk.last_route().backend == fk.get_config().isa


def overlapping_copy():
    a = np.arange(1600).reshape(40, 40)
    return np.copyto(a, a[::-1].T), a


SIGNALLING = np.full(2**15, 0x7FA00000, np.uint32).view(np.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.argmax(GRID, (0, 1)),
        lambda: np.argmax(np.arange(300), 0, np.zeros((), "u1")),
        lambda: np.nanargmax(np.array([np.nan, 1]).astype(BFLOAT16)),
        lambda: np.nanmax(np.full((2, 2), np.nan), 0),
        lambda: np.nanargmin(np.full(2, np.nan)),
        lambda: np.max(np.array([[0.0, -0.0], [-0.0, 0.0]] * 20), 1),
        lambda: np.max(np.ma.masked_greater(GRID, 1)),
        lambda: np.max(a=GRID),
        lambda: np.max(),
        lambda: np.copy(np.zeros(300, "i1,i8")[["f1"]]).dtype,
        lambda: np.ascontiguousarray(SIGNALLING, "f8"),
        lambda: np.ascontiguousarray(GRID * 1e10, "i4"),
        lambda: np.copyto(np.broadcast_arrays(np.ones(300), np.ones((1, 300)))[0], np.ones(300)),
        lambda: np.copy(GRID[:2, :2]),
        overlapping_copy,
    ],
)
def test_extensions_and_deliberate_differences_are_left_to_numpy(call):
    before = count_native_calls()
    assert_unchanged(call)
    assert count_native_calls() == before


def test_other_libraries_get_what_numpy_gave_them():
    tensor, da = require_module("torch").ones(4), require_module("dask.array")
    assert_unchanged(lambda: np.argmax(tensor))
    assert_unchanged(lambda: np.ascontiguousarray(tensor))
    assert_unchanged(lambda: np.argmax(da.ones(4)).compute())


def test_dask_works_if_it_is_imported_during_a_patch():
    require_module("dask.array")
    run_script(
        """
        fk.patch()
        import dask.array as da
        x = da.arange(9.0, chunks=4)
        assert [f(x).compute() for f in (np.min, np.nanmax, np.argmax)] == [0, 8, 8]
        """
    )


def test_a_traceback_has_no_frame_of_the_patch():
    def frames():
        with pytest.raises(np.exceptions.AxisError) as caught:
            np.argmax(GRID, 5)
        return [entry.name for entry in caught.traceback]

    want = frames()
    with fk.patch():
        assert frames() == want


def test_overrides_see_numpys_own_function_and_find_it_in_a_table_made_meanwhile():
    class Duck:
        def __array_function__(self, function, types, args, kwargs):
            return function, table[function]

    with fk.patch():
        table = {np.argmax: "handled"}
        function, found = np.argmax(Duck())
    assert function is np.argmax
    assert found == "handled"


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_replacement_looks_and_pickles_like_the_original(name):
    def looks(function):
        inner = getattr(function, "__wrapped__", None)  # Dask reads the arguments of this.
        readers = [inspect.signature, inspect.getfullargspec, inspect.isbuiltin, inspect.isroutine]
        found = [outcome(partial(read, function))[0] for read in [*readers, repr]]
        return found, inner, function.__name__, function.__module__, function.__doc__

    original, stored = ORIGINALS[name], pickle.dumps(ORIGINALS[name])
    with fk.patch():
        replacement = getattr(np, name)
        assert replacement is not original
        assert looks(replacement) == looks(original)
        assert pickle.dumps(replacement) == stored
        assert copy.deepcopy(replacement) is pickle.loads(stored) is replacement
        imported_earlier = pickle.dumps(original)
        assert pickle.loads(pickle.dumps([len, [].append, np.sum]))[::2] == [len, np.sum]
    assert b"fastkern" not in imported_earlier
    assert pickle.loads(imported_earlier) is pickle.loads(pickle.dumps(replacement)) is original


def test_patches_nest_and_a_name_that_outlives_them_goes_to_numpy():
    fk.unpatch()
    with fk.patch():
        with pytest.raises(KeyError), fk.patch():
            raise KeyError
        assert fk.is_patched()
        kept = np.argmax
    before = count_native_calls()
    assert kept(GRID) == GRID.argmax()
    assert count_native_calls() == before


def test_another_librarys_replacement_stays(monkeypatch):
    monkeypatch.setattr(np, "argmin", min)
    with fk.patch():
        assert np.argmin is min
    assert np.argmin is min
    monkeypatch.undo()


def test_threads_may_patch_and_call_at_once():
    def work(_):
        for _ in range(300):
            with fk.patch():
                assert np.argmax is not ORIGINALS["argmax"]
                assert np.argmax(GRID) == GRID.argmax()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.linux
def test_no_gpu_starts_unless_the_program_names_it(plugin):
    script = """
        from fastkern._core import runtime
        runtime.swap_thresholds({"offload_bytes": 1024})
        with fk.patch():
            np.argmax(SIGNAL), np.copy(SIGNAL.T, "C")
            assert fk.last_route().backend == CPU
            assert "libtest" not in open("/proc/self/maps").read()
            with fk.config(device="cuda"):
                assert np.argmax(SIGNAL) == SIGNAL.argmax() and fk.last_route().backend == "cuda"
        """
    run_with_gpu(script, plugin)
