"""CUDA against the CPU, on seeded random shapes, layouts, dtypes and options.

FASTKERN_TEST_CASES sets the number of cases of each kind, and FASTKERN_TEST_SEED the first seed.
The rows of models, which are the slowest to emulate, get half as many.
"""

import math
import os
import warnings

import numpy as np
import pytest
from support.arrays import (
    FILLER,
    FLOAT8S,
    FLOATS,
    ORDERED,
    as_items,
    assert_only_items_written,
    assert_same,
    assert_same_bits,
    contest_values,
    pick,
    random_bits,
)
from support.backends import WrappingBackend, map_parts, require_gpu
from support.cast_reference import REALS
from support.quantize_cases import draw_options, draw_values, has_base_matrix
from support.quantize_reference import assert_same_parts, assert_same_values

import fastkern as fk

pytestmark = pytest.mark.cuda

CASES = int(os.environ.get("FASTKERN_TEST_CASES", 400))
FIRST_SEED = int(os.environ.get("FASTKERN_TEST_SEED", 0))
SHARDS = 4
# A GPU gives its largest tiles only to arrays that fill it. The emulator has two multiprocessors.
LARGE_ITEMS = int(os.environ.get("FASTKERN_TEST_LARGE_ITEMS", 6_000_000))
GUARD_BYTES = 256
CUDA = WrappingBackend("cuda")
MODEL_WIDTHS = [12, 20, 48, 96, 172, 384, 688, 768, 896, 1152, 2560, 3584, 14336, 28672, 29568]
MODEL_WIDTHS += [1440, 2880, 3424, 5376, 10944, 11008]
REDUCTIONS = ["argmax", "argmin", "max", "min", "max_with_index", "min_with_index", "argabsmax"]
REDUCTIONS += ["minmax", "argminmax", "nanmax", "nanargmin", "absmax"]


class Arena:
    """Arrays in pinned memory, which a GPU reads in place with exactly their layouts."""

    def __init__(self, rng, memory):
        self.rng, self.free = rng, memory

    def dense(self, shape, dtype, offset=GUARD_BYTES):
        """Returns an array between guard bytes, and its memory."""
        end = ((offset + math.prod(shape) * dtype.itemsize) // GUARD_BYTES + 2) * GUARD_BYTES
        memory, self.free = self.free[:end], self.free[end:]
        memory.fill(FILLER)
        return np.ndarray(shape, dtype, memory, offset), memory

    def blank(self, shape, dtype, *, permutes=0.3):
        """Returns an array that may be permuted, cropped, stepped or offset, and its memory."""
        rng, dtype = self.rng, np.dtype(dtype)
        order = rng.permutation(len(shape)) if rng.random() < permutes else np.arange(len(shape))
        steps, margins = np.ones(len(shape), int), np.zeros(len(shape), int)
        if shape and rng.random() < 0.3:
            margins[pick(rng, [order[-1], rng.choice(order)])] = pick(rng, [1, 1, 2, 5])
        if shape and rng.random() < 0.12:
            steps[rng.choice(order)] = pick(rng, [-1, -1, 2, -2])
        outer = [shape[axis] * abs(steps[axis]) + margins[axis] for axis in order]
        offset = GUARD_BYTES + dtype.itemsize * pick(rng, [0, 0, 0, 1, rng.integers(16)])
        whole, memory = self.dense(outer, dtype, offset)
        whole = whole.transpose(np.argsort(order))
        return whole[(*map(slice, margins, [None] * len(shape)), ...)][
            (*(slice(None, None, step) for step in steps), ...)
        ], memory

    def holding(self, values, **options):
        array, _ = self.blank(values.shape, values.dtype, **options)
        as_items(array)[...] = as_items(values)
        return array


def log_uniform(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def draw_size(rng):
    return LARGE_ITEMS if rng.random() < 0.01 else log_uniform(rng, 3000, 150_000)


def draw_shape(rng, size, axes=None):
    """Up to six axes, short and long, that hold about `size` items. Some are multiples of 16."""
    shape = []
    for left in range(axes or pick(rng, [1, 2, 2, 2, 3, 3, 4, 5, 6]), 0, -1):
        room = max(size // math.prod(shape), 1)
        extent = log_uniform(rng, 2, max(2, room ** pick(rng, [0.5, 0.9]))) if left > 1 else room
        shape.append(max(extent // 16 * 16, 16) if extent > 12 and rng.random() < 0.3 else extent)
    return tuple(map(int, rng.permutation(shape)))


def on_cpu(name, *args, **options):
    with fk.config(device="cpu"):
        return getattr(fk, name)(*args, **options)


def check_copy(rng, arena, target=None, values=None):
    if values is None:
        dtype = pick(rng, ["u1", "u1", "u2", "u2", "u4", "u8", "c16", "S3", "S12"])
        values = random_bits(rng, draw_shape(rng, draw_size(rng) // 2), dtype)
    src = arena.holding(values, permutes=0.9)
    if rng.random() < 0.05:
        src = np.broadcast_to(src[(slice(None),) * rng.integers(src.ndim) + (slice(1),)], src.shape)
    dst, memory = arena.blank(src.shape, target or src.dtype, permutes=0.1)
    CUDA.copyto(dst, src, casting="unsafe")
    assert_same_bits(dst, on_cpu("astype", src, dst.dtype))
    assert_only_items_written(dst, memory)


def check_cast(rng, arena):
    source, target = (pick(rng, [*REALS, *FLOATS * 2]) for _ in range(2))
    shape = draw_shape(rng, draw_size(rng))
    is_wild = rng.random() < 0.2 and source.kind != "b"
    values = random_bits(rng, shape, source) if is_wild else rng.uniform(0, 120, shape)
    check_copy(rng, arena, target, values.astype(source))


def check_reduction(rng, arena):
    name, dtype = pick(rng, REDUCTIONS), pick(rng, [*ORDERED, *FLOATS])
    name = "argmax" if "abs" in name and dtype.kind == "M" else name
    a = arena.holding(contest_values(rng, draw_shape(rng, draw_size(rng)), dtype))
    axis = None if rng.random() < 0.1 else int(rng.integers(a.ndim))
    if rng.random() < 0.2:
        axis = tuple(map(int, np.flatnonzero(rng.random(a.ndim) < 0.5)))
    is_pair = "index" in name or "minmax" in name
    options = {"skipna": rng.random() < 0.5} if is_pair else {}
    try:
        want = on_cpu(name, a, axis, **options)
    except ValueError:
        with pytest.raises(ValueError, match="All-NaN"):
            getattr(CUDA, name)(a, axis)
        return
    if name == "argabsmax":  # It takes no `out`.
        assert_same(CUDA.argabsmax(a, axis), want)
        return
    parts = want if is_pair else [want]
    outs, memories = zip(*(arena.blank(part.shape, part.dtype) for part in parts), strict=True)
    getattr(CUDA, name)(a, axis, **options, out=outs if is_pair else outs[0])
    for out, memory, part in zip(outs, memories, parts, strict=True):
        (assert_same_bits if "index" in name else assert_same)(out, np.asarray(part))
        assert_only_items_written(out, memory)


def check_top_k(rng, arena):
    """Each slice may take a block, so there are few enough for the emulator."""
    size, dtype = draw_size(rng), pick(rng, [*ORDERED, *FLOATS])
    length = log_uniform(rng, 2, size)
    slices = max(min(size // length, LARGE_ITEMS // 1000), 1)
    shape = list(draw_shape(rng, slices, pick(rng, [1, 1, 2, 3])))
    axis = pick(rng, [len(shape), int(rng.integers(len(shape) + 1))])
    shape.insert(axis, length)
    a = arena.holding(contest_values(rng, tuple(shape), dtype))
    axis, length = (None, a.size) if rng.random() < 0.15 else (axis, length)
    k = log_uniform(rng, 1, min(length, pick(rng, [20, 600, length])))
    options = {"axis": axis, "mode": pick(rng, ["largest", "smallest"])}
    got, want = CUDA.top_k(a, k, **options), on_cpu("top_k", a, k, **options)
    assert_same(got.indices, want.indices)
    assert_same_bits(got.values, want.values)


def check_quantize(rng, arena):
    """Most cases have rows that the kernels take as they lie."""
    size = draw_size(rng)
    name, options, length = draw_options(rng, max(size, 70_000))
    shape = (*draw_shape(rng, max(size // length, 1), pick(rng, [1, 1, 2])), length)
    values, margin = draw_values(rng, shape, options), pick(rng, [0, 0, 0, 8, None])

    def blank(dtype):
        if margin is None:
            return arena.blank(shape, dtype)
        rows, memory = arena.dense((*shape[:-1], length + margin), dtype)
        return rows[..., :length], memory

    x, want = blank(values.dtype)[0], on_cpu("quantize", values, name, **options)
    x[...] = values
    assert_same_parts(CUDA.quantize(x, name, **options), want)
    is_exact = not has_base_matrix(options)
    out, memory = blank(pick(rng, [*FLOATS, FLOAT8S[0]]) if is_exact else FLOATS[2])
    pinned = map_parts(lambda a: a if a is None or not a.size else arena.holding(a), want)
    CUDA.dequantize(pinned, out.dtype, out=out)
    decoded = on_cpu("dequantize", want, out.dtype)
    if is_exact:
        assert_same_values(out, decoded)
    else:
        np.testing.assert_allclose(out, decoded, rtol=0, atol=1e-5 * abs(decoded).max())
    assert_only_items_written(out, memory)


def draw_types(rng, options):
    source = np.dtype(pick(rng, [*FLOATS * 3, "c8", "c16", "i4", "i4", "u1", "i8", *FLOAT8S]))
    options["norm"] = pick(rng, [None, "ortho", "forward"])
    if source.kind in "iu" and rng.random() < 0.7:
        options["dtype"] = "i8" if source == "i8" else pick(rng, ["i4", "i8"])
        options["norm"] = pick(rng, ["backward", "forward"])
    elif source.kind != "c" and rng.random() < 0.15:
        options["dtype"] = pick(rng, [*FLOATS, "c8"])
    return source


def draw_items(rng, shape, dtype, has_base):
    """A base matrix may be summed in any order, so it gets small integers, whose sums are exact."""
    if dtype.kind in "iu" or has_base:
        values = rng.integers(0 if dtype.kind == "u" else -3, 4, shape)
        return (values << pick(rng, [0, 60]) * (dtype == "i8")).astype(dtype)
    values = rng.standard_normal(shape, np.float32)
    return (values + 1j * values[::-1] if dtype.kind == "c" else values).astype(dtype)


def check_transform(rng, arena, name, values, options, has_base=False):
    x = arena.holding(values, permutes=0.4)
    want = on_cpu(name, x, **options)
    out, memory = arena.blank(want.shape, want.dtype, permutes=0.15)
    if (x.shape, x.dtype) == (out.shape, out.dtype) and rng.random() < 0.2:
        out[...], x = x, out
    getattr(CUDA, name)(x, **options, out=out)
    (assert_same if has_base or want.dtype == "f2" else assert_same_bits)(out, want)
    assert_only_items_written(out, memory)


def check_one_axis(rng, arena):
    has_base = rng.random() < 0.3
    length = pick(rng, MODEL_WIDTHS) if has_base else 2 ** int(rng.integers(pick(rng, [12, 19])))
    n, options = length, {}
    source = draw_types(rng, options)
    if has_base:
        options["matrix"] = pick(rng, [None, "quarot", "kronecker"])
    if rng.random() < 0.15 and length < 5000:
        options["block"], n = length, length * pick(rng, [2, 3, 5, 40])
    shape = list(
        draw_shape(rng, max(draw_size(rng) // n, pick(rng, [1, 3, 9])), pick(rng, [1, 1, 2, 3]))
    )
    shape = [] if math.prod(shape) * n > 2 * LARGE_ITEMS else shape
    axis = options["axis"] = pick(rng, [len(shape), int(rng.integers(len(shape) + 1))])
    shape.insert(axis, n)
    if rng.random() < 0.25:
        options["n"], shape[axis] = n, int(rng.integers(1, n + n // 8 + 2))
    if rng.random() < 0.3:
        options["signs"] = rng.choice(np.int8([-1, 1]), pick(rng, [n, length]))
    if not has_base and rng.random() < 0.4:
        options["order"] = pick(rng, ["sequency", "dyadic"])
    values = draw_items(rng, shape, source, has_base)
    check_transform(rng, arena, pick(rng, ["fwht", "ifwht"]), values, options, has_base)


def check_model_rows(rng, arena):
    """Contiguous rows of the usual floats, which suit the tensor cores."""
    length = pick(rng, MODEL_WIDTHS)
    options = {"matrix": pick(rng, [None, "kronecker"]), "norm": pick(rng, [None, "ortho"])}
    n = length * (pick(rng, [2, 3]) if rng.random() < 0.2 else 1)
    options |= {"n": n, "block": length, "dtype": pick(rng, [None, None, *FLOATS[:3]])}
    if rng.random() < 0.4:
        options["signs"] = rng.choice(pick(rng, [[-1, 1], [-1, 1, 2]]), pick(rng, [n, length]))
    shape = (max(draw_size(rng) // n, pick(rng, [1, 3])), n)
    x = arena.dense(shape, pick(rng, FLOATS[:3]))[0]
    x[...] = draw_items(rng, shape, x.dtype, True)
    x = x[:, : rng.integers(1, n + 1)] if rng.random() < 0.2 else x
    name = pick(rng, ["fwht", "ifwht"])
    want = on_cpu(name, x, **options)
    out, memory = arena.dense(shape, want.dtype)
    getattr(CUDA, name)(x, **options, out=out)
    assert_same(out, want)
    assert_only_items_written(out, memory)


def check_several_axes(rng, arena):
    options = {"order": pick(rng, ["natural", "natural", "sequency", "dyadic"])}
    source = draw_types(rng, options)
    lengths = [2 ** int(rng.integers(most)) for most in pick(rng, [(9, 9), (9, 9), (6, 6, 6)])]
    shape = list(draw_shape(rng, max(draw_size(rng) // math.prod(lengths), 1), 1)) + lengths
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    options["axes"], options["s"] = tuple(map(int, np.argsort(order)[1:])), lengths
    if rng.random() < 0.3:
        shape[1:] = (int(rng.integers(1, length + 2)) for length in lengths)
    values = draw_items(rng, shape, source, False).transpose(order)
    check_transform(rng, arena, pick(rng, ["fwhtn", "ifwhtn"]), values, options)


CHECKS = [
    check_copy,
    check_cast,
    check_reduction,
    check_top_k,
    check_quantize,
    check_one_axis,
    check_model_rows,
    check_several_axes,
]


@pytest.fixture(scope="module")
def memory():
    require_gpu()
    return fk.pinned_empty(max(LARGE_ITEMS, 2_000_000) * 128, np.uint8)


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_cuda_agrees_with_the_cpu_and_writes_only_its_output(memory, check, shard):
    cases = CASES // 2 if check is check_model_rows else CASES
    for seed in range(FIRST_SEED + shard, FIRST_SEED + cases, SHARDS):
        rng = np.random.default_rng(seed)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN")
            try:
                check(rng, Arena(rng, memory))
            except Exception as error:
                raise AssertionError(f"the case with seed {seed} failed") from error
