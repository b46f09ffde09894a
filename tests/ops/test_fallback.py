"""What has no kernel gets NumPy's answer, and bad input gets NumPy's error."""

import inspect

import numpy as np
import pandas as pd
import pytest
from support.arrays import BFLOAT16
from support.interpreters import run_script

import fastkern as fk

GRID = np.array([[3.0, 9.0, 1.0], [7.0, -20.0, 8.0]])
READ_ONLY = np.broadcast_to(np.zeros((2, 3)), (2, 3))
REDUCTIONS = ["argmax", "argmin", "nanargmax", "nanargmin", "max", "min", "nanmax", "nanmin"]
FOREIGN = {
    "list": GRID.tolist(),
    "masked": np.ma.masked_greater(GRID, 8),
    "subclass": GRID.view(np.recarray),
    "complex": GRID * 1j,
    "object": GRID.astype(object),
    "longdouble": GRID.astype(np.longdouble),
}


def assert_numpys_answer(got, want):
    assert fk.last_route().backend == "numpy"
    assert type(got) is type(want)
    assert repr(got) == repr(want)


@pytest.fixture(autouse=True)
def start_from_a_native_route():
    fk.argmax(GRID)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize("axis", [None, 0])
def test_reductions_of_other_arrays(name, kind, axis):
    assert_numpys_answer(
        getattr(fk, name)(FOREIGN[kind], axis), getattr(np, name)(FOREIGN[kind], axis)
    )


@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize(
    "options", [{}, {"axis": 1}, {"axis": 0, "keepdims": True}, {"keepdims": True}]
)
def test_one_pass_reductions_are_composed_for_other_arrays(kind, options):
    a = FOREIGN[kind]
    for name, parts in {
        "max_with_index": (np.max, np.argmax),
        "min_with_index": (np.min, np.argmin),
        "argminmax": (np.argmin, np.argmax),
        "minmax": (np.min, np.max),
    }.items():
        for got, part in zip(getattr(fk, name)(a, **options), parts, strict=True):
            assert np.array_equal(got, part(a, **options))
        assert fk.last_route().backend == "numpy"
    assert np.array_equal(fk.argabsmax(a, **options), np.argmax(np.abs(a), **options))


def test_composed_magnitude_of_the_most_negative_integer_is_the_largest():
    assert fk.argabsmax(np.array([32767, -32768], "i2").view(np.recarray)) == 1


def test_pandas_skips_its_missing_values():
    series = pd.Series([1.0, np.nan, 3.0, 2.0])
    assert (fk.argmax(series), fk.max(series), fk.max_with_index(series)) == (2, 3, (3, 2))
    assert fk.top_k(series, 2).indices.tolist() == [2, 3]
    assert fk.min_with_index(series[1:], skipna=True) == (2, 2)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("argmax", (np.array(["b", "c", "a"]),), {}),
        ("argmax", (np.array(5.0), -1), {}),
        ("max", (GRID,), {"initial": 100}),
        ("min", (GRID, 0), {"where": GRID > 2, "initial": 50}),
        ("max", (GRID, 0, np.empty(3, np.float32)), {}),
        ("ascontiguousarray", (GRID.T, np.longdouble), {}),
        ("ascontiguousarray", (GRID.tolist(),), {}),
        ("ascontiguousarray", (GRID.T,), {"like": GRID}),
        ("asfortranarray", (FOREIGN["object"],), {}),
        ("copy", (FOREIGN["masked"],), {"subok": True}),
        ("copy", (FOREIGN["object"].T, "C"), {}),
    ],
)
def test_arguments_without_a_kernel(name, args, options):
    assert_numpys_answer(getattr(fk, name)(*args, **options), getattr(np, name)(*args, **options))


@pytest.mark.parametrize(
    ("src", "options"),
    [
        (5, {}),
        (GRID.astype(np.longdouble), {}),
        (GRID, {"where": GRID > 2}),
        (GRID.astype(str), {"casting": "unsafe"}),
    ],
)
def test_copyto_that_converts_or_masks(src, options):
    got, want = np.zeros((2, 3)), np.zeros((2, 3))
    np.copyto(want, src, **options)
    fk.copyto(got, src, **options)
    assert_numpys_answer(got, want)


def test_variable_length_strings_are_not_copied_as_bytes():
    if not hasattr(np.dtypes, "StringDType"):
        pytest.skip("this NumPy has no StringDType")
    a = np.array([["x" * 100, "y" * 200]] * 2, np.dtypes.StringDType())
    assert_numpys_answer(fk.ascontiguousarray(a.T), np.ascontiguousarray(a.T))


def test_tobytes_of_other_arrays():
    masked = FOREIGN["masked"]
    assert_numpys_answer(fk.tobytes(masked), masked.tobytes())
    assert_numpys_answer(fk.tobytes(masked, "F", limit=4), masked.tobytes(order="F")[:32])
    assert_numpys_answer(fk.tobytes(GRID.tolist(), limit=2), GRID.tobytes()[:16])


def test_other_libraries_get_only_the_arguments_that_were_given():
    class Recorder:
        def __array_function__(self, function, types, args, kwargs):
            return function, args[1:], kwargs

    assert fk.argmax(Recorder()) == (np.argmax, (), {})
    assert fk.nanmin(Recorder(), 1, keepdims=True) == (np.nanmin, (1,), {"keepdims": True})
    assert fk.copy(Recorder()) == (np.copy, (), {})


def assert_numpys_error(name, *args, **options):
    with pytest.raises((TypeError, ValueError, OverflowError)) as expected:
        getattr(np, name)(*args, **options)
    with pytest.raises(expected.type) as raised:
        getattr(fk, name)(*args, **options)
    assert (raised.type, str(raised.value)) == (expected.type, str(expected.value))


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize(
    ("a", "options"),
    [
        (GRID, {"axis": 2}),
        (GRID, {"axis": -3}),
        (GRID, {"axis": 10**30}),
        (GRID, {"axis": 1.0}),
        (GRID, {"axis": True}),
        (GRID, {"axis": 0, "out": np.zeros(2, int)}),
        (GRID, {"axis": 0, "out": [0, 0, 0]}),
        (GRID, {"axis": 0, "out": np.broadcast_to(np.zeros(3, int), 3)}),
        (np.ones((0, 3)), {}),
        (np.ones((0, 3)), {"axis": 0}),
    ],
)
def test_bad_reductions_raise_what_numpy_raises(name, a, options):
    assert_numpys_error(name, a, **options)


@pytest.mark.parametrize("options", [{"out": np.zeros(())}, {"axis": 0, "out": np.zeros(3, "u8")}])
def test_argmax_refuses_outs_that_do_not_cast_to_an_index(options):
    assert_numpys_error("argmax", GRID, **options)


@pytest.mark.parametrize("name", ["max", "min", "nanmax", "nanmin"])
def test_repeated_axis_raises_what_numpy_raises(name):
    assert_numpys_error(name, GRID, axis=(0, 0))


@pytest.mark.parametrize(
    ("src", "options"),
    [(np.ones(2), {}), (np.ones((2, 2, 3)), {}), (GRID * 1j, {}), (GRID, {"casting": "any"})],
)
def test_bad_copies_raise_what_numpy_raises_and_write_nothing(src, options):
    dst = np.zeros((2, 3))
    assert_numpys_error("copyto", dst, src, **options)
    assert not dst.any()


def test_bad_destinations_and_orders_raise_what_numpy_raises():
    assert_numpys_error("copyto", READ_ONLY, GRID)
    assert_numpys_error("copyto", READ_ONLY[:0], GRID[:0])
    assert_numpys_error("copyto", [0.0], np.ones(1))
    assert_numpys_error("copy", GRID, "Z")
    with pytest.raises(ValueError, match="order"):
        fk.tobytes(GRID, "Z")


@pytest.mark.parametrize("name", [*REDUCTIONS, "copy"])
def test_signatures_are_numpys(name):
    assert inspect.signature(getattr(fk, name)) == inspect.signature(getattr(np, name))


def test_route_tells_why_numpy_ran():
    for call, cause in [
        (lambda: fk.argmax(FOREIGN["list"]), "list"),
        (lambda: fk.argmax(FOREIGN["masked"]), "subclass"),
        (lambda: fk.argmax(FOREIGN["complex"]), "dtype"),
        (lambda: fk.argmax(pd.Series([1])), "not a NumPy array"),
        (lambda: fk.max(GRID, initial=0), "initial"),
        (lambda: fk.max(GRID, 0, np.empty(3, "f4")), "out"),
        (lambda: fk.copy(FOREIGN["object"]), "point to other memory"),
        (lambda: fk.ascontiguousarray(GRID, "c8"), "casts"),
        (lambda: fk.copyto(GRID.copy(), GRID, where=GRID > 2), "where"),
    ]:
        call()
        assert fk.last_route().backend == "numpy"
        assert cause in fk.last_route().reason


def test_numpys_functions_can_be_replaced_by_ours():
    run_script(
        """
        names = "argmax argmin max min nanmax nanmin nanargmax nanargmin".split()
        names += ["copy", "ascontiguousarray", "asfortranarray"]
        want = [getattr(np, name)([1, 3, 2]) for name in names]
        for name in [*names, "amax", "amin", "copyto"]:
            setattr(np, name, getattr(fk, name))
        for name, answer in zip(names, want):
            assert np.array_equal(getattr(np, name)([1, 3, 2]), answer), name
        assert fk.max_with_index([1, 3, 2]) == (3, 1) and fk.minmax([1, 3, 2]) == (1, 3)
        dst = np.zeros(2)
        np.copyto(dst, [1, 2])
        assert dst.tolist() == [1, 2]
        """
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda a: fk.copyto(a[::2], a[:4], where=np.ones(4, bool)),
        lambda a: fk.copyto(a[::2].view(np.recarray), a[:4]),
        lambda a: fk.copyto(a[::2], a[:4].view(np.recarray)),
        lambda a: fk.copyto(a[::2], a[:4].view("m8[s]"), casting="unsafe"),
        lambda a: fk.copyto(a[::2], pd.Series(a[:4], copy=False)),
        lambda a: fk.copyto(a[::2], memoryview(a[:4])),
    ],
)
def test_overlapping_copyto_reads_its_source_first_on_every_route(call):
    a = np.arange(8)
    call(a)
    assert a.tolist() == [0, 1, 1, 3, 2, 5, 3, 7]
    assert fk.last_route().backend == "numpy"


def test_conversion_that_fails_halfway_writes_nothing():
    dst = np.zeros(3)
    with pytest.raises(ValueError, match="could not convert"):
        fk.copyto(dst, np.array(["1", "2", "three"]), casting="unsafe")
    assert not dst.any()


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
def test_out_that_overlaps_the_input_gets_right_indices_on_every_route(kind):
    a = np.array([[1, 9, 3], [7, 2, 8], [0, 5, 4]])
    fk.argmax(a.view(np.recarray), 1, a[2].view(kind))
    assert a[2].tolist() == [1, 2, 1]


@pytest.mark.parametrize("name", ["argmax", "nanargmin"])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, np.ma.array, np.complex64])
@pytest.mark.parametrize(("dtype", "longest"), [("?", 2), ("i1", 128), ("u1", 256), (">i2", 2**15)])
def test_out_has_to_hold_every_index_on_every_route(name, convert, dtype, longest):
    a, out = np.arange(longest + 1)[None] * (1 if name == "argmax" else -1), np.zeros(1, dtype)
    with pytest.raises(ValueError, match=f"cannot hold every index of {longest + 1} items"):
        getattr(fk, name)(convert(a), 1, out)
    assert not out.any()
    assert getattr(fk, name)(convert(a[:, :-1]), 1, out) is out
    assert out[0] == longest - 1


@pytest.mark.parametrize("greatest", [256, -1, np.nan])
def test_out_of_values_never_wraps(greatest):
    out = np.full(1, 7, "u1")
    with pytest.raises(ValueError, match="uint8, which cannot hold the result"):
        fk.max(np.array([[-200, greatest]]), 1, out)
    assert out[0] == 7
    assert fk.max(np.array([[-200, 5]]), 1, out)[0] == 5


def test_nan_in_bfloat16_is_skipped_on_every_route():
    a = np.array([1, np.nan, 3], BFLOAT16)
    assert fk.nanargmax(a.view(np.recarray)) == 2
    greatest = fk.nanmax(a, initial=0)
    assert (greatest, greatest.dtype) == (3, BFLOAT16)
