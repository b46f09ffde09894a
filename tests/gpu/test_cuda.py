"""What only a GPU has: long and many transforms, other libraries, streams, graphs and memory.

The `backend` fixture runs the other files' cases on the GPU too.
"""

import dataclasses
import gc
import os
import sys
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from support.arrays import BFLOAT16, FLOAT8S, assert_same, assert_same_bits, contest_values
from support.backends import Backend, require_gpu, require_module
from support.interpreters import run_script

import fastkern as fk

pytestmark = pytest.mark.cuda

GRID = np.random.default_rng(0).standard_normal((48, 64), np.float32)


@pytest.fixture(autouse=True)
def cuda():
    require_gpu()
    return Backend("cuda")


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture
def cupy():
    return require_module("cupy")


def on_cpu(function, *args, **options):
    with fk.config(device="cpu"):
        return function(*args, **options)


@pytest.mark.parametrize("dtype", ["f4", "f2", BFLOAT16], ids=str)
@pytest.mark.parametrize("bits", range(26))
def test_fast_kernels_give_the_cpus_bits_at_every_length(cuda, bits, dtype):
    rng = np.random.default_rng(bits)
    x = rng.standard_normal((24 if bits < 16 else 1, 2**bits), np.float32).astype(dtype)
    options = {"norm": "ortho", "signs": rng.choice(np.float32([-1, 1]), 2**bits)}
    there = fk.to_device(x)
    assert_same_bits(cuda.ifwht(there, **options).to_numpy(), on_cpu(fk.ifwht, x, **options))
    assert_same_bits(
        cuda.fwht(there, **options, out=there).to_numpy(), on_cpu(fk.fwht, x, **options)
    )
    want = on_cpu(fk.fwht, x.T, axis=0, norm="ortho")
    assert_same_bits(cuda.fwht(fk.to_device(x.T), axis=0, norm="ortho").to_numpy(), want)


@pytest.mark.parametrize("length", [48, 768, 5120, 11008, 14336, 18944, 29568, 28 << 12])
@pytest.mark.parametrize("function", ["fwht", "ifwht"])
def test_fast_base_matrices_are_exact_on_small_integers(cuda, length, function):
    rng = np.random.default_rng(length)
    x = rng.integers(-9, 9, (23, length)).astype("f4")
    signs, options = (
        rng.choice([-1, 1], length),
        {"norm": None if function == "fwht" else "forward"},
    )
    got = getattr(cuda, function)(fk.to_device(x), signs=fk.to_device(signs), **options)
    assert_same(got.to_numpy(), on_cpu(getattr(fk, function), x, signs=signs, **options))


@pytest.mark.parametrize("dtype", ["f4", "f2", BFLOAT16], ids=str)
@pytest.mark.parametrize("signs", [None, [1, -1], [0.5, 3.0]], ids=str)
@pytest.mark.parametrize("length", [96, 1152, 3584, 11008])
def test_base_matrices_lose_no_bits_of_the_items_or_signs(cuda, length, signs, dtype):
    rng = np.random.default_rng(length)
    x = rng.standard_normal((9, length)).astype(dtype)
    x[0, 5] = np.inf
    options = {"signs": signs and rng.choice(np.float32(signs), length)}
    got = cuda.fwht(fk.to_device(x), dtype="f4", **options).to_numpy()
    want = on_cpu(fk.fwht, x, dtype="f8", **options)
    assert_same(got[0], want[0].astype("f4"))
    assert np.linalg.norm(got[1:] - want[1:]) < 2e-6 * np.linalg.norm(want[1:])


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "i4", BFLOAT16], ids=str)
@pytest.mark.parametrize("bits", range(10, 18))
@pytest.mark.parametrize("columns", [1, 37, 96])
def test_tiles_that_span_a_cluster_give_the_cpus_bits(cuda, bits, columns, dtype):
    rng = np.random.default_rng(bits)
    x = (rng.standard_normal((3, 2**bits - 5, columns if bits < 15 else 1)) * 9).astype(dtype)
    options = {"n": 2**bits, "axis": 1, "dtype": dtype, "signs": rng.choice([-1, 1], 2**bits)}
    want = on_cpu(fk.fwht, x, **options)
    assert_same_bits(cuda.fwht(fk.to_device(x), **options).to_numpy(), want)


@pytest.mark.parametrize("axis", [0, 1])
def test_first_use_of_a_base_matrix_can_be_captured(cuda, torch, axis):
    rng = np.random.default_rng(axis)
    matrix = fk.hadamard(44)[rng.permutation(44)]  # No earlier call has cached this one.
    x = rng.integers(-9, 9, (352, 352)).astype("f4")
    tensor, graph = torch.from_numpy(x).cuda(), torch.cuda.CUDAGraph()
    cuda.fwht(tensor[:1, :256])
    with torch.cuda.graph(graph):
        got = cuda.fwht(tensor, axis=axis, matrix=matrix)
    graph.replay()
    assert_same(got.cpu().numpy(), on_cpu(fk.fwht, x, axis=axis, matrix=matrix))


def test_more_base_matrices_than_the_cache_holds_stay_right(cuda):
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, (1024, 3)).astype("f8")
    for _ in range(6):  # Each takes 8 MiB.
        matrix = fk.hadamard(1024)[rng.permutation(1024)]
        got = cuda.fwht(fk.to_device(x), axis=0, matrix=matrix)
        assert_same(got.to_numpy(), matrix @ x)


@pytest.mark.parametrize("shape", [(1,), (2**13,), (2**24,), (2**27,), (70_001, 128)])
@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("allocate", [np.empty, fk.pinned_empty])
def test_host_arrays_go_through_the_pipeline(cuda, shape, threads, allocate):
    x = allocate(shape, "f4")
    np.random.default_rng(0).standard_normal(dtype="f4", out=x)
    want = on_cpu(fk.fwht, x, norm="ortho")
    with fk.config(device="cuda", threads=threads):
        assert_same(cuda.argmax(x, -1), x.argmax(-1))
        assert_same_bits(cuda.fwht(x, norm="ortho"), want)
        assert_same_bits(cuda.fwht(x, norm="ortho", out=x), want)


def test_auto_joins_a_process_that_uses_cuda_and_a_forked_child_does_not(torch):
    run_script(
        """
        import os, torch
        x = np.random.default_rng(0).standard_normal(2**24, np.float32)
        want = fk.fwht(x)
        assert "starting the GPU" in fk.last_route().reason
        torch.ones(1, device="cuda")
        assert np.array_equal(fk.fwht(x), want) and fk.last_route().backend == "cuda"
        if os.fork() == 0:
            os._exit(not np.array_equal(fk.fwht(x), want) or "forked" not in fk.last_route().reason)
        assert os.wait()[1] == 0
        """,
        FASTKERN_NUM_THREADS=1,
    )


@pytest.mark.slow
@pytest.mark.alone
def test_a_batch_larger_than_the_free_memory_streams_through(cuda, torch):
    x = np.resize(GRID, (1024, 2**19))
    fk.to_device(GRID)
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**29, dtype=torch.uint8, device="cuda")
    with fk.config(device="cuda"):
        assert_same(cuda.argmax(x, 0), on_cpu(fk.argmax, x, 0))
        with pytest.raises(MemoryError, match="out of memory"):
            fk.fwht(x.ravel())
    del ballast
    torch.cuda.empty_cache()


def test_huge_transform_in_place_and_indices_past_32_bits(cuda, torch):
    x = torch.zeros(2**30, device="cuda")
    x[2**29 + 1] = 1
    cuda.fwht(x, out=x)
    assert (x.view(2, -1, 2) == torch.tensor([[[1, -1]], [[-1, 1]]], device="cuda")).all()
    a = torch.zeros(2**32 + 64, dtype=torch.uint8, device="cuda")
    a[2**32 + 5] = 1
    assert cuda.argmax(a) == 2**32 + 5
    assert cuda.argmax(a.view(-1, 64), 0)[5] == 2**26
    for k in (2, 5000):
        assert cuda.top_k(a, k).indices.tolist() == [2**32 + 5, *range(k - 1)]
    assert cuda.ascontiguousarray(a.view(-1, 64).T)[5, 2**26] == 1


@pytest.mark.parametrize("shape", [(3_000_000, 2), (2, 3_000_000), (70_001, 48), (1000, 1024)])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_no_grid_limit_is_met_and_ties_hold_across_blocks(cuda, shape, dtype):
    a = np.random.default_rng(1).integers(0, 250, shape).astype(dtype)
    there = fk.to_device(a)
    for axis in (None, 0, 1):
        assert np.array_equal(
            [part.to_numpy() for part in cuda.argminmax(there, axis)],
            [a.argmin(axis), a.argmax(axis)],
        )
    assert cuda.tobytes(there, "F") == a.tobytes("F")


@pytest.mark.parametrize(
    ("shape", "axis"), [((1501, 4096), 0), ((2047, 2048), 0), ((3000, 16), 1), ((3000, 32), 1)]
)
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i4", "f8"])
def test_whole_columns_and_aligned_short_rows_give_the_cpus_answers(cuda, shape, axis, dtype):
    for seed in range(8):
        a = contest_values(np.random.default_rng(seed), shape, np.dtype(dtype))
        there = fk.to_device(a)
        for name in ("max_with_index", "min_with_index", "argminmax"):
            pairs = getattr(cuda, name)(there, axis), on_cpu(getattr(fk, name), a, axis)
            for got, want in zip(*pairs, strict=True):
                assert_same(got.to_numpy(), want)
        assert_same(cuda.argabsmax(there, axis).to_numpy(), on_cpu(fk.argabsmax, a, axis))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_of_aligned_images(cuda, torch, dtype, channels):
    images = torch.randint(0, 200, (3, 32, 48, channels), device="cuda").to(getattr(torch, dtype))
    planes = cuda.ascontiguousarray(images.permute(0, 3, 1, 2))
    assert torch.equal(planes, images.permute(0, 3, 1, 2))
    assert torch.equal(cuda.ascontiguousarray(planes.permute(0, 2, 3, 1)), images)


@pytest.mark.parametrize("source", ["u1", BFLOAT16, "f4", "f8"], ids=str)
@pytest.mark.parametrize("target", [FLOAT8S[0], "f2", "i4", "f8"], ids=str)
def test_casts_of_random_permutations_in_the_gpus_own_memory(cuda, torch, source, target):
    rng = np.random.default_rng(0)
    extents = [2, 3, 4, 7, 16, 24, 48, 64, 100, 128, 272, 399, 1024, 70_001]
    for _ in range(60):
        shape = rng.choice(extents, rng.integers(1, 6))
        while np.prod(shape, dtype=float) > 2**21:
            shape[shape.argmax()] = rng.choice(extents[:8])
        a, axes = rng.integers(0, 250, shape).astype(source), rng.permutation(len(shape)).tolist()
        view = torch.from_dlpack(fk.to_device(a)).permute(axes)
        got = cuda.astype(view, target, order="C")
        assert cuda.tobytes(got) == a.transpose(axes).astype(target).tobytes(), (shape, axes)


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_each_library_gets_its_own_type_back(cuda, library):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = require_module(library)
    x = {
        "torch": lambda: module.tensor(GRID, device="cuda"),
        "cupy": lambda: module.asarray(GRID),
        "jax": lambda: module.device_put(GRID),
    }[library]()
    for got, want in [
        (cuda.fwht(x.T, axis=0), on_cpu(fk.fwht, GRID.T, axis=0)),
        (cuda.argmax(x), GRID.argmax()),
        (cuda.max_with_index(x, 0).values, GRID.max(0)),
        (cuda.asfortranarray(x), GRID),
        (cuda.astype(x.T, np.float16), GRID.T.astype(np.float16)),
        (cuda.copy(x.T, "C"), GRID.T),
        (
            (q := cuda.quantize(x, "nvfp4")).codes,
            (plain := on_cpu(fk.quantize, GRID, "nvfp4")).codes,
        ),
        (q.global_scale, plain.global_scale),
        (cuda.dequantize(q), on_cpu(fk.dequantize, plain)),
    ]:
        assert type(got) is type(x)
        assert got.device == x.device
        assert got.tolist() == want.tolist()


def test_negative_strides_of_cupy_and_the_bare_array_interface(cuda, cupy):
    x = cupy.asarray(GRID)[::-1, ::-2]
    assert cuda.argmax(x, 1).tolist() == GRID[::-1, ::-2].argmax(1).tolist()
    bare = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    assert_same(cuda.max(bare, 0).to_numpy(), GRID[::-1, ::-2].max(0))
    bare.__cuda_array_interface__["mask"] = x
    with pytest.raises(TypeError, match="mask"):
        fk.max(bare)


def test_copyto_moves_between_host_and_gpu_in_any_layout(cuda, torch):
    there, back = torch.zeros(64, 48, device="cuda"), np.zeros((48, 128), "f8")
    cuda.copyto(there.T, GRID)
    cuda.copyto(back[:, ::2], there.T)
    assert np.array_equal(back[:, ::2], GRID)
    cuda.copyto(there, 3)
    assert cuda.tobytes(there) == np.full(GRID.size, 3, "f4").tobytes()


def test_work_follows_a_slow_producer_on_its_stream_without_waiting(cuda, torch):
    x, own = torch.zeros(4096, device="cuda"), fk.to_device(np.zeros(4096, "f4"))
    signs = np.ones(4096, "f4")
    fk.fwht(x, signs=signs, out=own), fk.argmax(x), x[77].fill_(1), torch.cuda._sleep(1)
    fk.dequantize(fk.quantize(x, "nvfp4", rotate=4096, signs=signs))
    x.zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        x[77].fill_(1)
        index = cuda.argmax(x)
        cuda.fwht(x, signs=signs, out=own)
        decoded = cuda.dequantize(cuda.quantize(x, "nvfp4", rotate=4096, signs=signs))
        assert not side.query()
    assert np.abs(own.to_numpy()).min() == 1
    assert decoded[77] > 0.9
    assert index == 77


def test_calls_can_be_captured_in_a_graph(cuda, torch):
    x, signs = torch.randn(64, 14336, device="cuda"), np.resize(np.float32([1, -1, -1]), 14336)

    def step():
        y = cuda.fwht(x, signs=signs.copy())
        best = [cuda.top_k(y, k, axis=axis).indices for k, axis in ((4, 0), (50, 1), (9000, None))]
        best += [cuda.argmax(y), cuda.max_with_index(y, 0, skipna=True).indices]
        for name, rotate in (("nvfp4", 16), ("int8", 14336)):
            q = cuda.quantize(x, name, rotate=rotate, signs=signs)
            best += [q.codes, q.scales, cuda.dequantize(q)]
        return y, *best, cuda.ascontiguousarray(y.T), cuda.astype(y.T, y.half().dtype)

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    x.normal_()
    graph.replay()
    assert all(map(torch.equal, captured, step()))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i4", "f8"])
@pytest.mark.parametrize(
    ("shape", "k", "axis"),
    [((40_001, 171), 7, 1), ((301, 40_001), 16, 0), ((64, 151_937), 50, 1), ((900, 8191), 512, 1),
     ((20_001, 300), 40, 0), ((20_000_001,), 2000, 0), ((3, 3_000_000), 20_000, 1)],
)  # fmt: skip
def test_top_k_of_arrays_that_fill_the_gpu_gives_the_cpus_answers(cuda, shape, k, axis, dtype):
    for seed in range(3):
        rng = np.random.default_rng([seed, k])
        a = contest_values(rng, shape, np.dtype(dtype))
        got = cuda.top_k(fk.to_device(a), k, axis=axis).indices.to_numpy()
        assert np.array_equal(got, on_cpu(fk.top_k, a, k, axis=axis).indices)


@pytest.mark.parametrize(("shape", "axis"), [((2**26,), 0), ((8192, 8192), 0), ((2**16, 1024), 1)])
def test_top_k_of_a_few_takes_less_than_a_tenth_of_the_input(cuda, torch, shape, axis):
    x = torch.randn(shape, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    result = cuda.top_k(x, 20, axis=axis)
    scratch = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert result.values.equal(x.topk(20, axis).values)
    assert scratch < x.nbytes / 10


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nvfp4", {"rotate": 16, "swizzle": True}),
        ("int8", {"rotate": 8192}),
        ("int4", {"rotate": 2**16}),
        ("fp8", {}),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_quantize_of_a_large_array_takes_little_memory(cuda, torch, name, options, order):
    x = torch.randn(2**16, 1024, device="cuda").T
    x = x.contiguous() if order == "C" else x
    torch.cuda.reset_peak_memory_stats()
    q = cuda.quantize(x, name, **options)
    decoded = cuda.dequantize(q)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < x.nbytes / 8
    want = on_cpu(fk.quantize, x.cpu(), name, **options)
    assert q.codes.cpu().equal(want.codes)
    assert q.scales.cpu().equal(want.scales)
    assert decoded.cpu().equal(on_cpu(fk.dequantize, want))


def test_quantize_counts_items_past_32_bits(cuda, torch):
    x = torch.zeros(2**20 + 1, 4096, dtype=torch.bfloat16, device="cuda")
    x[-1] = torch.arange(4096) % 7 == 0
    q = cuda.quantize(x, "mxfp4", rotate=32)
    want = on_cpu(fk.quantize, x[-1].cpu(), "mxfp4", rotate=32)
    assert q.codes[-1].cpu().equal(want.codes)
    assert cuda.dequantize(q, x.dtype, out=x)[-1].cpu().equal(fk.dequantize(want, x.dtype))


def test_parts_on_different_devices_are_refused(cuda, torch):
    q = cuda.quantize(torch.tensor(GRID, device="cuda"), "nvfp4")
    for part in ("codes", "scales"):
        with pytest.raises(ValueError, match="different devices"):
            fk.dequantize(dataclasses.replace(q, **{part: getattr(q, part).cpu()}))
    with pytest.raises(ValueError, match="different devices"):
        fk.quantize(GRID, "nvfp4", global_scale=q.global_scale)


def test_an_invalid_global_scale_on_the_gpu_gives_nan(cuda, torch):
    x = torch.tensor(GRID, device="cuda")
    for scale in x.new_tensor([0, -1, np.inf, np.nan]):
        assert cuda.dequantize(cuda.quantize(x, "nvfp4", global_scale=scale)).isnan().all()


def test_a_pair_of_outs_on_the_gpu_is_checked_before_either_is_written(cuda, torch):
    x = torch.tensor([[1.0, 5.0], [3.0, 2.0]], device="cuda")
    values, indices = torch.zeros(2, device="cuda"), torch.zeros(3, device="cuda").long()
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        fk.max_with_index(x, 0, out=(values, indices))
    assert not values.any()
    assert cuda.max_with_index(x, 0, out=(values, indices[:2])).values is values
    assert (values.tolist(), indices.tolist()) == ([3, 5], [1, 0, 0])


def test_wrap_shares_memory_and_keeps_it_alive_over_overlapping_ranges(cuda, torch, cupy):
    a = np.ones(100_000, "f4")
    alive, first, second, whole = (
        weakref.ref(a),
        fk.wrap(a[:60_000]),
        fk.wrap(a[50_000:]),
        fk.wrap(a),
    )
    again = fk.wrap(a)
    a[55_000] = 9
    assert [int(cuda.argmax(w).to_numpy()) for w in (first, second, again)] == [
        55_000,
        5_000,
        55_000,
    ]
    del first, again
    assert torch.from_dlpack(whole).data_ptr() == cupy.asarray(whole).data.ptr == a.ctypes.data
    cuda.copyto(second, fk.to_device(np.float32(4)))
    assert (a[50_000:] == 4).all()
    assert_same(fk.to_device(a).to_numpy(), a)
    del a, whole
    assert alive() is not None
    del second
    gc.collect()
    assert alive() is None


def test_wrapping_page_locked_memory_takes_two_allocations_at_most():
    a, wrappers = fk.pinned_empty(1000, "f4"), [None] * 100
    tracemalloc.start()
    for i in range(100):
        wrappers[i] = fk.wrap(a)
    blocks = len(tracemalloc.take_snapshot().traces)
    tracemalloc.stop()
    assert 100 <= blocks <= 200


def test_exports_hold_a_device_array_until_their_deleters_run(torch, cupy):
    there = fk.to_device(GRID)
    references = sys.getrefcount(there)
    exports = [torch.from_dlpack(there), cupy.from_dlpack(there), there.__dlpack__()]
    assert sys.getrefcount(there) == references + 3
    assert exports[0].data_ptr() == exports[1].data.ptr
    assert exports[0].tolist() == GRID.tolist()
    del exports
    assert sys.getrefcount(there) == references


@pytest.mark.slow
@pytest.mark.alone
def test_ten_thousand_calls_take_no_more_memory(torch):
    x, own = torch.randn(2**18, device="cuda", dtype=torch.float16), fk.to_device(GRID)

    def used_after(rounds):
        for _ in range(rounds):
            fk.fwht(x), fk.argmax(x), fk.copy(own), fk.fwht(own, axis=0)
        torch.cuda.synchronize()
        return torch.cuda.memory_allocated(), -torch.cuda.mem_get_info()[0]

    before, after = used_after(10), used_after(2500)
    assert after[0] == before[0]
    assert after[1] <= before[1]


def test_bad_input_raises_and_leaves_the_gpu_usable(cuda, torch):
    x, own = torch.tensor(GRID, device="cuda"), fk.to_device(GRID)
    for error, message, call in [
        (ValueError, "different devices", lambda: fk.fwht(x, out=GRID.copy())),
        (ValueError, "different devices", lambda: fk.argmax(GRID, 0, x[0].long())),
        (
            ValueError,
            "read-only",
            lambda: fk.fwht(x, out=fk.wrap(np.broadcast_to(GRID, GRID.shape))),
        ),
        (TypeError, "DLPack dtype", lambda: fk.argmax(x.to(torch.float8_e4m3fnuz))),
        (TypeError, "no GPU kernel", lambda: fk.max(x, initial=0)),
        (TypeError, "no GPU kernel", lambda: fk.argmax(x * 1j)),
        (TypeError, "no GPU kernel", lambda: fk.copyto(x * 1j, x)),
        (TypeError, "Cannot cast", lambda: fk.copyto(x.int(), x)),
        (TypeError, "no GPU kernel", lambda: fk.astype(own, ">f8")),
        (TypeError, "to_numpy", lambda: np.asarray(own)),
        (np.exceptions.AxisError, "axis 2", lambda: fk.argmax(x, 2)),
        (ValueError, "out needs", lambda: fk.argmax(x, 0, x[:, 0].long())),
        (MemoryError, "out of memory", lambda: fk.fwht(x, n=2**34)),
        (MemoryError, "out of memory", lambda: fk.fwht(own, n=2**34)),
    ]:
        with pytest.raises(error, match=message):
            call()
        assert cuda.argmax(x) == GRID.argmax()


def test_pinned_array_is_page_locked_and_private_to_each_process():
    run_script(
        """
        import os, torch, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.cuda.init()
        for size in (3, 2**22):
            a = fk.pinned_empty(size, "f4")
            a[...] = 1
            assert torch.from_numpy(a).is_pinned()
            if os.fork() == 0:
                was_inherited = (a == 1).all()
                a[...] = 2
                os._exit(0 if was_inherited else 1)
            assert os.wait()[1] == 0 and (a == 1).all()
            a[-1] = 5  # the GPU still sees the parent's own pages
            assert fk.max(fk.wrap(a)).to_numpy() == 5
        """
    )


def test_integers_that_jax_narrows_never_wrap():
    require_module("jax")
    run_script(
        """
        import jax.numpy as jnp, pytest
        assert fk.fwht(jnp.full(4, 2**28, "i4")).tolist() == [2**30, 0, 0, 0]
        assert fk.last_route().backend == "cuda"
        with pytest.raises(ValueError, match="jax_enable_x64"):
            fk.fwht(jnp.full(4, 2**30, "i4"))
        """,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )


def bare(array, stream=None):
    """The array with no protocol but the CUDA array interface."""
    interface = array.__cuda_array_interface__ | {"version": 3, "stream": stream}
    return SimpleNamespace(__cuda_array_interface__=interface, owner=array)


@pytest.fixture(params=["jax", "adopted"])
def make_result(request, cuda, torch):
    """Makes a result in fastkern's own memory that another framework has imported."""
    if request.param == "adopted":
        return lambda: torch.from_dlpack(cuda.fwht(fk.to_device(GRID)))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = require_module("jax").device_put(GRID)
    return lambda: cuda.fwht(x).block_until_ready()


def test_dropping_a_result_does_not_wait_for_other_streams(torch, make_result):
    make_result(), torch.cuda._sleep(1)
    result = make_result()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(2 * 10**9)
    del result
    gc.collect()
    assert not side.query()
    side.synchronize()


def test_dropping_a_result_during_a_capture_keeps_the_capture(cuda, torch, make_result):
    x, results = torch.tensor(GRID, device="cuda"), [make_result()]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results.clear()
        gc.collect()
        peaks = cuda.argmax(x, 1)
    graph.replay()
    assert peaks.tolist() == GRID.argmax(1).tolist()


def test_capture_while_an_earlier_input_is_kept_alive(cuda, torch):
    x = torch.tensor(GRID, device="cuda")
    torch.cuda._sleep(10**8)
    earlier = cuda.max(bare(x), 0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        peaks = cuda.argmax(x, 1)
    graph.replay()
    assert peaks.tolist() == GRID.argmax(1).tolist()
    assert_same(earlier.to_numpy(), GRID.max(0))


def test_result_outlives_the_stream_of_its_producer(cuda, cupy):
    stream = cupy.cuda.runtime.streamCreateWithFlags(1)
    result = cuda.max(bare(cupy.asarray(GRID), stream), 0)
    cupy.cuda.runtime.streamDestroy(stream)
    assert result.__cuda_array_interface__["stream"] == 1
    assert_same(result.to_numpy(), GRID.max(0))


@pytest.mark.slow
@pytest.mark.alone
def test_scratch_comes_from_the_memory_that_pytorch_has_cached(cuda, torch):
    x = torch.zeros(2**28, device="cuda", dtype=torch.bfloat16)
    x[0] = 1
    cuda.fwht(x[:8].clone())
    torch.empty(torch.cuda.mem_get_info()[0] - 2**28, dtype=torch.uint8, device="cuda")
    assert torch.cuda.mem_get_info()[0] < 2**29
    assert (cuda.fwht(x, out=x) == 1).all()
    torch.cuda.empty_cache()


def test_lack_of_memory_is_also_pytorchs_error(torch):
    with pytest.raises(torch.OutOfMemoryError) as raised:
        fk.fwht(torch.ones(64, device="cuda"), n=2**40)
    assert isinstance(raised.value, MemoryError)
