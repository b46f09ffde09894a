import numpy as np
import pytest
from hypothesis import given
from support.arrays import (
    BFLOAT16,
    as_items,
    assert_only_items_written,
    assert_same_bits,
    blank,
    generators,
    laid_out,
    pick,
    random_bits,
    random_shape,
)

import fastkern as fk

DTYPES = [*["u1", "f2", "f4", "f8", "c16"] * 3, "?", ">i4", BFLOAT16, "M8[s]", "U3", "u1,<f8",
          *(f"V{size}" for size in (3, 5, 7, 12, 17, 31, 32, 48, 100, 600))]  # fmt: skip


def random_array(rng):
    dtype = np.dtype(pick(rng, DTYPES))
    shape = random_shape(rng, min(300_000, 1_200_000 // dtype.itemsize), most_dims=6)
    return laid_out(rng, random_bits(rng, shape, dtype))


@given(rng=generators)
def test_copyto_writes_the_items_and_nothing_between_them(backend, rng):
    src = random_array(rng)
    dst, memory = blank(rng, src.shape, src.dtype)
    assert backend.copyto(dst, src) is None
    assert_same_bits(dst, src)
    assert_only_items_written(dst, memory)


@given(rng=generators)
def test_new_arrays_have_numpys_bytes_and_layout(backend, rng):
    a, order = random_array(rng), pick(rng, "KACF")
    for name, args in (("ascontiguousarray", ()), ("asfortranarray", ()), ("copy", (order,))):
        got, want = getattr(backend, name)(a, *args), getattr(np, name)(a, *args)
        assert_same_bits(got, a)
        assert got.strides == want.strides
        assert (got is a) == (want is a)


@given(rng=generators)
def test_tobytes_gives_numpys_bytes_up_to_any_limit(backend, rng):
    a, order = random_array(rng), pick(rng, "KACF")
    want, limit = as_items(a).tobytes(order), int(rng.integers(a.size + 3))
    assert backend.tobytes(a, order) == want
    assert backend.tobytes(a, order, limit=limit) == want[: limit * a.itemsize]


@given(rng=generators)
def test_overlap_is_as_if_the_source_were_copied_first(backend, rng):
    shape = random_shape(rng, 20_000, most_dims=3)
    dst, memory = blank(rng, shape, pick(rng, ["u1", "u4", "V24"]))
    memory[...] = random_bits(rng, memory.shape, "u1")
    offset = (
        dst.ctypes.data - memory.ctypes.data + pick(rng, [0, 1, -dst.itemsize, dst.itemsize, 48])
    )
    src = np.ndarray(shape, dst.dtype, memory, offset, dst.strides)
    if rng.random() < 0.5:
        src = np.flip(src, int(rng.integers(src.ndim)))
    want = src.copy()
    backend.copyto(dst, src)
    assert_same_bits(dst, want)


def test_overlap_where_numpy_reads_what_it_has_written(backend):
    a = np.arange(8)
    backend.copyto(a[::2], a[:4])
    assert a.tolist() == [0, 1, 1, 3, 2, 5, 3, 7]


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16"])
def test_transposes_of_every_small_size(backend, dtype):
    rng = np.random.default_rng(1)
    for rows in [*range(1, 19), 31, 33, 64, 70]:
        for columns in [*range(1, 19), 31, 33, 64, 70, 131]:
            a = random_bits(rng, (rows, columns), dtype)
            assert backend.tobytes(a.T) == a.T.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_image_conversions(backend, dtype, channels):
    image = random_bits(np.random.default_rng(2), (131, 257, channels), dtype)
    planes = image.transpose(2, 0, 1)
    grey = np.broadcast_to(image[..., 0].copy()[..., None], image.shape)
    for view in (
        planes,
        planes[::-1],
        planes[:-1],
        planes.copy().transpose(1, 2, 0),
        image[..., ::-1],
        image[..., :-1],
        image[:, ::-1],
        image[::-1, ::-1, ::-1],
        np.rot90(image),
        image[::2, ::2],
        grey,
    ):
        assert backend.tobytes(view) == view.tobytes()


def test_as_many_axes_as_numpy_allows(backend):
    rng = np.random.default_rng(3)
    most = 64 if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else 32
    a = random_bits(rng, (2,) * 17 + (1,) * (most - 17), "u2").transpose(rng.permutation(most))
    assert backend.tobytes(a) == a.tobytes()


def test_long_runs_at_odd_addresses(backend):
    a = random_bits(np.random.default_rng(4), (5, 200_003), "u1")
    for view in (a, a[:, 3:], a[::-1, :5000], np.broadcast_to(a[0], a.shape)):
        assert_same_bits(backend.copy(view, "C"), view)


def test_source_broadcasts_and_loses_its_leading_ones(backend):
    dst, src = np.zeros((300, 4, 50), "i4"), np.arange(4, dtype="i4").reshape(1, 1, 1, 4, 1)
    backend.copyto(dst, src)
    assert (dst == src).all()
    backend.copyto(dst, np.array(7, "i4"))
    assert (dst == 7).all()


def test_last_write_wins_in_a_zero_stride_destination(backend):
    row, src = np.zeros(100), np.random.default_rng(5).random((5000, 100))
    backend.copyto(np.lib.stride_tricks.as_strided(row, src.shape, (0, 8)), src)
    assert_same_bits(row, src[-1])


def test_contiguous_arrays_are_returned_themselves(cpu, tmp_path):
    unaligned = np.frombuffer(bytes(33), "f8", offset=1)
    assert cpu.ascontiguousarray(unaligned, "f8") is unaligned
    mapped = np.memmap(tmp_path / "data", "u1", "w+", shape=(4, 4))
    view = cpu.ascontiguousarray(mapped)
    assert type(view) is np.ndarray
    assert np.shares_memory(view, mapped)
    assert type(cpu.copy(mapped.T)) is np.ndarray


def test_empty_and_zero_dimensional_arrays(backend):
    assert (
        backend.tobytes(np.ones((3, 0, 2)).T) == backend.tobytes(np.ones((2, 2)).T, limit=0) == b""
    )
    assert backend.copy(np.ones((0, 3)).T).shape == (3, 0)
    assert_same_bits(backend.copy(np.array(2.5)), np.array(2.5))
    assert backend.tobytes(np.array(258, "<u2")) == b"\2\1"
    assert fk.ascontiguousarray(np.array(2.5)).shape == (1,)


def test_limit_reads_no_further_than_it_must(backend):
    endless = np.broadcast_to(np.arange(3, dtype="u1"), (2**60, 3))
    assert backend.tobytes(endless, limit=7) == bytes([0, 1, 2, 0, 1, 2, 0])


def test_fields_between_those_of_a_view_are_kept():
    dst, src = np.zeros(50, "i4,i4,i4"), np.ones(50, "i4,i4,i4")
    fk.copyto(dst[["f0", "f2"]], src[["f0", "f2"]])
    assert dst.tolist() == [(1, 0, 1)] * 50


@pytest.mark.parametrize(("limit", "error"), [(-1, ValueError), (1.5, TypeError)])
def test_bad_limit(limit, error):
    with pytest.raises(error, match=r"limit of 0 or more|integer"):
        fk.tobytes(np.ones(3), limit=limit)
