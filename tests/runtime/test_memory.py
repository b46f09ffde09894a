"""Huge indices and strides, the ends of arrays, and how much memory a call takes."""

import ctypes
import dataclasses
import mmap

import numpy as np
import pytest
from hypothesis import given
from support import quantize_reference
from support.arrays import generators, pick, random_bits, random_shape
from support.interpreters import run_script
from support.quantize_cases import draw_options
from support.top_k_reference import assert_top_k

import fastkern as fk


def untouched(size):
    """Zeros that take no memory until they are written."""
    if not hasattr(mmap, "MAP_PRIVATE"):
        pytest.skip("it needs a POSIX system")
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)


@pytest.fixture(scope="module")
def past_32_bits():
    return np.zeros(2**32 + 4096, np.uint8)


@pytest.mark.slow
def test_peaks_past_every_narrow_index_type(isa, past_32_bits):
    for place in (2**8 + 1, 2**16 + 1, 2**24 + 1, 2**31 + 1, 2**32 + 1):
        past_32_bits[place] = 1
        with fk.config(threads=1 if place > 2**32 else 2):
            found = isa.argmax(past_32_bits[: place + 99])
            best = isa.top_k(past_32_bits[: place + 99], 2) if place == 2**31 + 1 else None
        past_32_bits[place] = 0
        assert found == place
        assert best is None or best.indices.tolist() == [place, 0]


def test_columns_with_peaks_past_2_to_the_24(isa):
    line = np.zeros(2**24 + 200, np.uint8)
    line[2**24 + 100] = 1
    windows = np.lib.stride_tricks.sliding_window_view(line, 64)
    assert np.array_equal(isa.argmax(windows, 0), 2**24 + 100 - np.arange(64))


def test_strides_past_2_to_the_31(backend):
    far = np.ndarray(
        (4, 256), np.float32, untouched(3 * (2**31 + 64) + 1024), strides=(2**31 + 64, 4)
    )
    far[...] = near = np.random.default_rng(0).standard_normal((4, 256), np.float32)
    for axis in (None, 0, 1):
        assert np.array_equal(backend.argmax(far[::-1], axis), near[::-1].argmax(axis))
    assert backend.tobytes(far.T) == near.T.tobytes()
    assert np.array_equal(backend.fwht(far, axis=0, out=far), fk.fwht(near, axis=0))


@pytest.fixture(scope="module")
def fenced():
    """Makes arrays that touch an unreadable page at one end."""
    size, memory = 1 << 20, untouched((1 << 20) + 2 * mmap.PAGESIZE)
    for offset in (0, mmap.PAGESIZE + size):
        assert (
            ctypes.CDLL(None).mprotect(
                ctypes.c_void_p(memory.ctypes.data + offset), mmap.PAGESIZE, 0
            )
            == 0
        )

    def place(rng, values, permutes=True):
        """A view that holds `values` with its innermost axis stepped, and no gap after the last."""
        step = pick(rng, [1, 1, 2, 3, 4])
        span = (values.size * step - step + 1) * values.itemsize
        start = mmap.PAGESIZE + pick(rng, [0, size - span])
        array = np.ndarray(
            values.shape, values.dtype, memory, start, np.multiply(values.strides, step)
        )
        array[...] = values
        flips = tuple(slice(None, None, pick(rng, [1, 1, -1])) for _ in values.shape)
        return array[flips].transpose(rng.permutation(values.ndim)) if permutes else array[flips]

    return place


@given(rng=generators)
def test_nothing_is_touched_beyond_either_end(backend, fenced, rng):
    for _ in range(5):
        a = fenced(
            rng, random_bits(rng, random_shape(rng, 8000, 3), pick(rng, ["u1", "i2", "i4", "i8"]))
        )
        plain, axis = a.copy(), pick(rng, [None, *range(a.ndim)])
        assert backend.tobytes(a) == plain.tobytes()
        assert np.array_equal(backend.argmax(a, axis), plain.argmax(axis))
        assert np.array_equal(backend.min(a, axis), plain.min(axis))
        backend.copyto(a, ~plain)
        assert np.array_equal(a, ~plain)
    length = pick(rng, [1, 2, 4, 12, 16, 64, 80, 512])
    x = fenced(
        rng,
        rng.integers(-9, 9, (pick(rng, [1, 3, 9, 17]), length)).astype(
            pick(rng, ["f2", "f4", "f8"])
        ),
    )
    axis = x.shape.index(length)
    want = fk.fwht(x.astype(int), axis=axis)
    assert np.array_equal(backend.fwht(x, axis=axis, out=x), want)


@given(rng=generators)
def test_top_k_reads_nothing_beyond_either_end(cpu_or_cuda, fenced, rng):
    a = fenced(rng, random_bits(rng, random_shape(rng, 20_000, 3), pick(rng, ["u1", "i2", "i8"])))
    axis = int(np.argmax(a.shape))
    assert_top_k(cpu_or_cuda, a, min(a.shape[axis], pick(rng, [2, 8, 30])), axis)


@given(rng=generators)
def test_quantize_and_dequantize_stay_within_their_arrays(cpu_or_cuda, fenced, rng):
    name, options, length = draw_options(rng, 2000)
    values = rng.integers(-3, 4, (pick(rng, [1, 3]), length)).astype(pick(rng, ["f2", "f4"]))
    x = fenced(rng, values, permutes=False)
    q = cpu_or_cuda.quantize(x, name, **options)
    quantize_reference.assert_same_parts(q, quantize_reference.quantize(x, name, **options))
    for part in ("codes", "scales")[: 1 + bool(q.scales.size)]:
        moved = dataclasses.replace(q, **{part: fenced(rng, getattr(q, part), permutes=False)})
        plain = dataclasses.replace(q, **{part: getattr(moved, part).copy()})
        assert cpu_or_cuda.dequantize(moved).tobytes() == cpu_or_cuda.dequantize(plain).tobytes()


@pytest.mark.linux
@pytest.mark.parametrize("view", ["mapped", "mapped.T"])
def test_a_mapped_file_is_quantised_in_the_memory_of_its_result(tmp_path, view):
    """The file has 512 MiB, its codes have 16 MiB, and the process may take 48 MiB more."""
    run_script(
        f"""
        from support.memory_limit import limit_memory
        mapped = np.memmap({str(tmp_path / "weights")!r}, np.float32, "w+", shape=(2**13, 2**14))
        x = {view}
        x[-1, -256] = 16
        limit_memory(48)
        q = fk.quantize(x, "sign", rotate=256)
        assert fk.last_route().backend == fk.get_config().isa
        assert q.codes[-1, -32:].min() == 255 and np.count_nonzero(q.codes) == 32
        """,
        FASTKERN_NUM_THREADS=2,
        FASTKERN_DEVICE="cpu",
    )


@pytest.mark.linux
@pytest.mark.parametrize(
    ("call", "mebibytes_per_thread"),
    [
        ("fk.fwht(a.ravel(), out=a.ravel())", 2),
        ("fk.fwht(a, axis=0, out=a)", 2),
        ("fk.fwht(tall, axis=0, out=tall, order='sequency'), fk.fwht(a, out=a, order='dyadic')", 2),
        ("fk.fwht(halves, axis=0, out=halves, norm='forward')", 2),
        ("fk.fwht(halves.ravel(), out=halves.ravel(), norm='forward', block=2**18)", 2),
        ("fk.ifwht(halves, axis=0, out=halves, order='sequency')", 2),
        ("fk.ifwht(integers, axis=0, out=integers, dtype='i8')", 2),
        ("fk.argmax(locked, 0), fk.argmax(locked.T), fk.nanargmin(locked[::2, ::3], 1)", 1),
        ("fk.argmax(locked.reshape(-1, 4), 1, labels)", 1),
        ("fk.argmax(locked.reshape(64, 512, -1)[:, 1:, 1:], (1, 2)), fk.absmax(a.view('>f4'))", 1),
        ("fk.top_k(a.ravel(), 1000), fk.top_k(a, 9, axis=0), fk.top_k(a.T, 50, axis=None)", 1),
        ("fk.copyto(a[:, :4096], a[:, 4096:].T), fk.copyto(a[:, ::2], a[:, 1::2])", 1),
    ],
)
def test_working_memory_does_not_grow_with_the_array(call, mebibytes_per_thread):
    done = run_script(
        f"""
        def kibibytes(field):
            return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line)
        a, labels = np.full((4096, 8192), 0.5, np.float32), np.ones(2**23, np.uint8)
        tall, halves, integers = (a.view(dtype).reshape(8192, -1) for dtype in ("f4", "f2", "i8"))
        locked = np.broadcast_to(a, a.shape)
        before, code_before = kibibytes("VmHWM"), kibibytes("RssFile")
        {call}
        assert fk.last_route().backend != "numpy"
        print(kibibytes("VmHWM") - before - (kibibytes("RssFile") - code_before))
        """,
        FASTKERN_NUM_THREADS=2,
        FASTKERN_DEVICE="cpu",
    )
    assert int(done.stdout) <= 2 * 1024 * mebibytes_per_thread
