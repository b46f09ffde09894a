"""astype, and the casts of copyto, ascontiguousarray and asfortranarray."""

import platform
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from support import cast_reference as reference
from support.arrays import (
    ALL_FLOATS,
    BFLOAT16,
    FLOAT8S,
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
from support.backends import thresholds
from support.cast_reference import REALS, bits_of
from support.interpreters import run_with_gpu

import fastkern as fk

E4M3, E5M2 = FLOAT8S


@pytest.fixture
def backend(cpu_or_cuda):
    """Metal has no casts."""
    return cpu_or_cuda


def assert_same_cast(got, want):
    """NumPy's own NaN payloads depend on the processor, and fastkern's are those of x86-64."""
    if platform.machine() != "x86_64" and want.dtype in ALL_FLOATS:
        with np.errstate(invalid="ignore"):
            got, want = (np.where(a != a, np.array(np.nan, a.dtype), a) for a in (got, want))
    np.testing.assert_array_equal(bits_of(got), bits_of(want))
    assert got.dtype == want.dtype


def reports(backend, is_out_of_range, dtype):
    if not is_out_of_range or backend.name == "cuda":
        return nullcontext()
    cause = "invalid value" if dtype.kind in "iu" else "overflow"
    return pytest.warns(RuntimeWarning, match=f"{cause} encountered in cast")


@cache
def hard_cases(source):
    a = reference.hard_values(source)
    cases = [(target, saturate) for target in REALS for saturate in (False, True)]
    return a, [(*case, *reference.cast(a, *case)) for case in cases]


@pytest.mark.large
@pytest.mark.parametrize("source", REALS, ids=str)
def test_hard_values_have_numpys_bits_in_every_target(backend, source):
    a, cases = hard_cases(source)
    for target, saturate, want, is_out_of_range in cases:
        with reports(backend, is_out_of_range, target):
            assert_same_cast(backend.astype(a, target, saturate=saturate), want)


def test_documented_values(backend):
    def bits(values, source, target, **options):
        with np.errstate(all="ignore"):
            return bits_of(backend.astype(np.array(values, source), target, **options)).tolist()

    assert bits([464, 465, np.inf], "f4", E4M3) == [0x7E, 0x7F, 0x7F]
    assert bits([465, -np.inf, np.nan], "f4", E4M3, saturate=True) == [0x7E, 0xFE, 0x7F]
    assert bits([61439, 61440], "f4", E5M2) == [0x7B, 0x7C]
    assert bits([np.nan, -np.nan, 2.0**-133], "f4", BFLOAT16) == [0x7FC0, 0xFFC0, 1]
    assert bits([1 + 2**-8 + 2**-40], "f8", BFLOAT16) == [0x3F81]
    assert bits([2**62 + 2**54 + 1], "i8", BFLOAT16) == [0x5E81]
    assert bits([300.9, -1, 3e9, np.nan], "f4", "u1") == [44, 255, 0, 0]
    assert bits([3e9, np.nan], "f8", "i4") == [2**31, 2**31]
    assert bits([300, -1, 7.5], BFLOAT16, "u1") == [0, 0, 7]


def random_values(rng, shape, dtype):
    """Values in every target's range, with at times a few of any bits among them."""
    values = rng.uniform(0, 120, shape).astype(dtype)
    if dtype.kind == "b":
        return values & (rng.random(shape) < 0.5)
    if rng.random() < 0.3:
        strewn = rng.random(shape) < pick(rng, [0.001, 1])
        bits_of(values)[strewn] = random_bits(rng, shape, f"u{dtype.itemsize}")[strewn]
    return values


def random_cast(rng, saturate=False):
    source, target = pick(rng, REALS), pick(rng, REALS)
    a = laid_out(rng, random_values(rng, random_shape(rng, 150_000, most_dims=6), source))
    want, is_out_of_range = reference.cast(a.ravel(), target, saturate)
    return a, want.reshape(a.shape), is_out_of_range


@given(rng=generators)
def test_copyto_casts_between_any_layouts_and_writes_only_the_items(backend, rng):
    a, want, is_out_of_range = random_cast(rng)
    dst, memory = blank(rng, a.shape, want.dtype)
    with reports(backend, is_out_of_range, want.dtype):
        backend.copyto(dst, a, casting="unsafe")
    assert_same_cast(dst, want)
    assert_only_items_written(dst, memory)


@given(rng=generators)
def test_new_arrays_have_numpys_layout(backend, rng):
    name = pick(rng, ["astype", "astype", "ascontiguousarray", "asfortranarray"])
    options = (
        {"order": pick(rng, "KACF"), "saturate": rng.random() < 0.5} if name == "astype" else {}
    )
    a, want, is_out_of_range = random_cast(rng, options.get("saturate", False))
    with reports(backend, is_out_of_range, want.dtype):
        got = getattr(backend, name)(a, want.dtype, **options)
    assert_same_cast(got, want)
    with np.errstate(all="ignore"):
        model = (
            a.astype(want.dtype, options["order"]) if options else getattr(np, name)(a, want.dtype)
        )
    assert got.strides == model.strides


@given(rng=generators)
def test_either_array_may_have_the_other_byte_order(cpu, rng):
    a, want, is_out_of_range = random_cast(rng)
    if rng.random() < 0.7:
        a = laid_out(rng, a.byteswap().view(a.dtype.newbyteorder()), broadcast=False)
    swaps_dst = rng.random() < 0.5
    dst, _ = blank(rng, a.shape, want.dtype.newbyteorder() if swaps_dst else want.dtype)
    with reports(cpu, is_out_of_range, want.dtype):
        cpu.copyto(dst, a, casting="unsafe")
    assert_same_cast(dst.byteswap().view(want.dtype) if swaps_dst else dst, want)


@pytest.mark.parametrize("source", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("target", [E4M3, BFLOAT16, "f4", "i8"], ids=str)
def test_transposes_and_images_of_aligned_and_odd_sizes(backend, source, target):
    rng = np.random.default_rng(0)
    for shape, axes in [
        ((256, 384), (1, 0)),
        ((2, 272, 144), (0, 2, 1)),
        ((301, 203), (1, 0)),
        ((2, 48, 160, 3), (0, 3, 1, 2)),
        ((2, 3, 48, 160), (0, 2, 3, 1)),
        ((4, 16, 5, 32, 8), (3, 2, 4, 0, 1)),
    ]:
        view = rng.uniform(0, 250, shape).astype(source).transpose(axes)
        want = reference.cast(view, np.dtype(target))[0]
        assert_same_bits(backend.ascontiguousarray(view, target), want)


@pytest.mark.parametrize(("source", "target"), [("c8", "c16"), ("c16", "c8")])
def test_complex_parts_are_cast_separately(backend, source, target):
    a = np.random.default_rng(1).standard_normal((70, 600)).view("c16").astype(source)
    for view in (a, a.T, a[::-1, ::3]):
        assert_same_bits(backend.ascontiguousarray(view, target), view.astype(target))
    huge = np.array([complex(1e300, -np.inf), complex(np.nan, 2)])
    most = np.finfo("f4").max
    want = np.array([complex(most, -most), complex(np.nan, 2)], "c8")
    assert_same(backend.astype(huge, "c8", saturate=True), want)


@pytest.mark.parametrize("device", ["cuda", "metal"])
def test_bytes_are_swapped_on_the_cpu_whichever_device_is_configured(plugin, device):
    script = f"""
        fk.set_config(device={device!r})
        assert fk.astype(np.array([1, 258], ">u2"), "<f4").tolist() == [1, 258]
        assert fk.last_route().backend == CPU"""
    run_with_gpu(script, plugin)


def test_complex_parts_are_swapped_separately(cpu):
    assert cpu.astype(np.array([1 + 2j], ">c8"), "<c16").tolist() == [1 + 2j]
    assert cpu.astype(np.array([1 + 2j], "<c8"), ">c8").tolist() == [1 + 2j]


@pytest.mark.parametrize("target", ["i4", "f2", "f8"])
@pytest.mark.parametrize("shift", [0, 8])
def test_overlap_is_as_if_the_source_were_copied_first(backend, target, shift):
    memory = np.arange(20_000, dtype="f4") % 2000
    src, dst = memory[:9000], memory.view(target)[shift : shift + 9000]
    want = src.astype(target)
    backend.copyto(dst, src, casting="unsafe")
    assert_same_bits(dst, want)


def test_source_broadcasts_and_may_be_empty_or_have_no_axes(backend):
    dst = np.zeros((300, 4, 50), "f2")
    backend.copyto(dst, np.arange(4, dtype="i2")[:, None])
    assert (dst == np.arange(4)[:, None]).all()
    assert_same(backend.astype(np.array(2.5), "i1"), np.array(2, "i1"))
    assert_same(backend.astype(np.ones((3, 0)), "f4"), np.ones((3, 0), "f4"))


@pytest.mark.parametrize("streams", [False, True])
def test_large_casts_are_right_with_either_kind_of_store(cpu, streams):
    a = np.random.default_rng(2).integers(0, 256, (2, 9001, 3), np.uint8)
    with thresholds(stream_bytes=0, scatter_bytes=0, cast_stream_bytes=0 if streams else 2**62):
        for view in (a, a.transpose(2, 0, 1)):
            assert_same_bits(cpu.ascontiguousarray(view, "f4"), view.astype("f4"))


def test_stale_scratch_raises_no_error(cpu):
    with np.errstate(all="ignore"):
        cpu.copyto(np.empty((600, 1200), "f2")[:, ::2], np.full((600, 600), 1e30, "f4").T)
    with np.errstate(all="raise"):
        cpu.copyto(np.empty((333, 1202), "f2")[:, ::2], np.ones((601, 333), "f4").T)


@pytest.mark.parametrize("position", [0, 150_001, -1])
@pytest.mark.parametrize(("value", "target"), [(1e300, "f4"), (7e4, "f2"), (np.nan, "i4")])
def test_one_bad_value_follows_errstate_whichever_thread_meets_it(cpu, position, value, target):
    a = np.ones(300_000)
    a[position] = value
    for call in (lambda: cpu.astype(a, target), lambda: cpu.batch(fk.astype, [a[:0], a], target)):
        with np.errstate(all="raise"), pytest.raises(FloatingPointError, match="in cast"):
            call()
        with np.errstate(all="ignore"):
            call()


def test_copy_false_returns_the_input_only_if_nothing_changes():
    a = np.array([[1, np.inf], [3, 4]], "f4")
    assert fk.astype(a, "f4", copy=False, device="cpu") is a
    for options in ({}, {"copy": False, "order": "F"}, {"copy": False, "saturate": True}):
        assert not np.shares_memory(fk.astype(a, "f4", **options), a)
    assert fk.astype(np.ones(2, np.int_), np.longlong).dtype.type is np.longlong


@pytest.mark.parametrize(
    ("a", "target"),
    [
        (np.array([1.5, 2.5]), "c8"),
        (np.array([1, 2]), "U3"),
        (np.array(["7"]), int),
        (np.array([1, 2], "M8[s]"), "M8[ms]"),
        (np.array([1, 2], object), "f4"),
        (np.ma.array([1.5, 2.5], mask=[0, 1]), "f2"),
        (np.float32(1.5), "i2"),
    ],
)
def test_other_casts_go_to_numpy(a, target):
    got, want = fk.astype(a, target), a.astype(target)
    assert fk.last_route().backend == "numpy"
    assert (type(got), got.dtype, got.tolist()) == (type(want), want.dtype, want.tolist())


def test_numpy_scalar_saturates():
    assert_same(fk.astype(np.float32(300), "u1", saturate=True), np.uint8(255))


@pytest.mark.parametrize(
    ("a", "target", "options", "error", "message"),
    [
        ([1, 2], "f4", {}, TypeError, "not a list"),
        (np.ones(2), "no such", {}, TypeError, "not understood"),
        (np.ones(2), "f4", {"order": "Z"}, ValueError, "order"),
        (np.ones(2), "f4", {"device": "cuda"}, ValueError, "from cpu to cuda"),
        (np.ones(2), "U3", {"saturate": True}, TypeError, "cannot saturate"),
        (np.ma.ones(2), "u1", {"saturate": True}, TypeError, "MaskedArray"),
    ],
)
def test_bad_arguments_of_astype(a, target, options, error, message):
    with pytest.raises(error, match=message):
        fk.astype(a, target, **options)


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind"])
def test_copyto_allows_exactly_the_casts_that_numpy_allows(casting):
    dtypes = [*REALS, np.dtype(">f4"), np.dtype("c8"), np.dtype("c16")]
    for source in dtypes:
        for target in dtypes:
            dst, src = np.zeros(3, target), np.ones(3, source)
            is_allowed = np.can_cast(source, target, casting)
            with nullcontext() if is_allowed else pytest.raises(TypeError, match="Cannot cast"):
                fk.copyto(dst, src, casting)
            assert (dst == is_allowed).all()


def test_read_only_or_misshapen_destination_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        fk.copyto(np.frombuffer(bytes(12), "f4"), np.ones(3))
    with pytest.raises(ValueError, match="could not broadcast"):
        fk.copyto(np.zeros(2, "f4"), np.ones(3))


def test_warnings_name_the_callers_line():
    huge = np.full(4, 1e308)
    with pytest.warns(RuntimeWarning) as caught:
        fk.astype(huge, "f4"), fk.astype(huge, "i4"), fk.fwht(huge)
    assert [warning.filename for warning in caught] == [__file__] * 3
