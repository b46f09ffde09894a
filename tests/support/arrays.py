"""The one generator of awkward arrays, and the comparisons that go with it."""

import math
import os

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
FLOAT8S = [np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)]
ALL_FLOATS = [*FLOATS, *FLOAT8S]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
TIMES = [np.dtype("M8[s]"), np.dtype("m8[ms]")]
ORDERED = [np.dtype(bool), *INTEGERS, *ALL_FLOATS, *TIMES]

# On both sides of every vector, block and tile size.
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 127, 128, 129, 255,
           256, 257, 300, 1000, 1024, 1025, 2049, 4096, 5000, 9001]  # fmt: skip
FILLER = 0xA5
# The Metal emulator is slow, and has tiles so small that these smaller arrays still span many.
SIZE_DIVISOR = 16 if os.environ.get("HYPOTHESIS_PROFILE") == "small" else 1


class Choices:
    """Stands for a NumPy generator, and lets Hypothesis shrink a failing case to few axes, short
    extents and default options. The seed gives each single number, and one byte of `scales` can
    scale that number down. Few bytes are small until Hypothesis shrinks them, so the cases stay as
    varied as the seeds; drawing the numbers themselves would repeat a few tiny cases."""

    FULL_SCALE = 8

    def __init__(self, seed, scales):
        self.singles, self.arrays = np.random.default_rng(seed), np.random.default_rng(seed + 1)
        self.scales = iter(scales)

    def fraction(self):
        scale = min(next(self.scales, self.FULL_SCALE) / self.FULL_SCALE, 1)
        return self.singles.random() * scale

    def integers(self, low, high=None, size=None):
        if size is not None:
            return self.arrays.integers(low, high, size)
        low, high = (0, low) if high is None else (low, high)
        return low + int(self.fraction() * (high - low))

    def random(self, size=None):
        """A single number shrinks towards 1, which turns off what `random() < p` would add."""
        return 1 - self.fraction() if size is None else self.arrays.random(size)

    def __getattr__(self, name):
        return getattr(self.arrays, name)


generators = st.builds(Choices, st.integers(0, 2**32), st.binary(min_size=48, max_size=48))


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_shape(rng, most_items=60_000, most_dims=5):
    shape, most_items = [], max(3, most_items // SIZE_DIVISOR)
    for _ in range(rng.integers(1, most_dims + 1)):
        fitting = [extent for extent in EXTENTS if extent * math.prod(shape) <= most_items]
        shape.append(pick(rng, fitting[: pick(rng, [4, 12, None, None])]))
    return tuple(int(extent) for extent in rng.permutation(shape))


def random_bits(rng, shape, dtype):
    dtype = np.dtype(dtype)
    return np.frombuffer(bytearray(rng.bytes(math.prod(shape) * dtype.itemsize)), dtype).reshape(
        shape
    )


def extremes(dtype):
    if dtype in ALL_FLOATS:
        info = ml_dtypes.finfo(dtype)
        special = [np.nan, np.inf, 0.0, float(info.smallest_subnormal), float(info.max), 1.0]
        return np.array([*special, *(-value for value in special)]).astype(dtype)
    if dtype.kind == "b":
        return np.array([0, 0, 1, 2, 128, 255], np.uint8).view(bool)
    plain = np.dtype("i8") if dtype in TIMES else dtype
    low, high = np.iinfo(plain).min, np.iinfo(plain).max
    return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], plain).view(
        dtype
    )


def contest_values(rng, shape, dtype):
    """Data for reductions: spread out, tied, sorted, constant, or strewn with extremes."""
    style = rng.integers(6)
    if style == 0:
        return rng.choice(rng.choice(extremes(dtype), rng.integers(1, 4)), shape)
    if style == 1:
        values = rng.integers(0, 3, shape) * (rng.random(shape) < pick(rng, [0.001, 1]))
    elif style == 2:
        values = (
            np.arange(math.prod(shape)).reshape(shape) // pick(rng, [1, 300]) * pick(rng, [1, -1])
        )
    else:
        values = (
            rng.integers(-(2**15), 2**15, shape) / (128 if dtype in FLOAT8S else 1)
            if dtype in ALL_FLOATS
            else random_bits(rng, shape, "i8")
        )
    with np.errstate(over="ignore"):
        values = values.astype(np.float32 if dtype in ALL_FLOATS else np.int64).astype(dtype)
    if style == 5:
        strewn = rng.random(shape) < pick(rng, [0.0005, 0.02, 0.5])
        values[strewn] = rng.choice(extremes(dtype), strewn.sum())
    return values


def blank(rng, shape, dtype):
    """An array in a random layout (permuted, stepped, reversed, misaligned), and its memory."""
    dtype = np.dtype(dtype)
    order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
    plain = rng.random() < 0.4
    steps = [1 if plain else pick(rng, [1, 1, 1, 1, -1, -1, 2, 3, -2]) for _ in shape]
    margins = [0 if plain else pick(rng, [0, 0, 0, 1]) for _ in shape]
    outer = [shape[axis] * abs(steps[axis]) + margins[axis] for axis in order]
    if math.prod(outer) > 12 * math.prod(shape) + 1000:
        return blank(rng, shape, dtype)
    offset = 64 + pick(rng, [0, 0, 1, 3, dtype.itemsize, 16])
    memory = np.full(math.prod(outer) * dtype.itemsize + offset + 64, FILLER, np.uint8)
    whole = np.ndarray(outer, dtype, memory, offset).transpose(np.argsort(order))
    stepped = whole[(*(slice(None, None, step) for step in steps), ...)]
    return stepped[(*(slice(extent) for extent in shape), ...)], memory


def as_items(array):
    return array.view(f"V{array.itemsize}")


def laid_out(rng, values, *, broadcast=True):
    """`values` in a random layout, read-only at times. With `broadcast`, an axis may repeat."""
    array, _ = blank(rng, values.shape, values.dtype)
    as_items(array)[...] = as_items(values)
    if broadcast and values.ndim and rng.random() < 0.1:
        array = np.broadcast_to(array.take([0], rng.integers(values.ndim)), values.shape)
    array.flags.writeable &= rng.random() < 0.8
    return array


def assert_only_items_written(array, memory):
    as_items(array)[...] = np.void(bytes([FILLER]) * array.itemsize)
    assert (memory == FILLER).all()


def assert_same(got, want):
    """The same type, dtype, shape and values. Zeros of either sign are equal, as are all NaNs."""
    assert type(got) is type(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype in (BFLOAT16, *FLOAT8S):
        got, want = got.astype(np.float32), want.astype(np.float32)
    np.testing.assert_array_equal(got, want)


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert as_items(got).tobytes() == as_items(want).tobytes()
