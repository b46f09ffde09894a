"""How often calls allocate, and what they do when they cannot."""

import platform

import pytest
from support.backends import skip_unless
from support.build import NATIVE, build
from support.interpreters import run_script


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    skip_unless(platform.libc_ver()[0] == "glibc", "glibc", "the counter needs glibc")
    shim = build(tmp_path_factory.mktemp("shim") / "libcounter.so", [NATIVE / "allocations.c"])
    prelude = """
        from support.alloc_counter import *
        a = np.random.default_rng(0).standard_normal((48, 64), np.float32)"""
    return lambda script: run_script(
        prelude + script,
        LD_PRELOAD=shim,
        PYTHONMALLOC="malloc",
        FASTKERN_NUM_THREADS=3,
        FASTKERN_DEVICE="cpu",
    )


def test_a_small_call_allocates_nothing_but_its_result(run):
    run(
        """
        turned, out, signs, labels = a.T, np.empty_like(a), np.ones(64, "f4"), np.empty(64, "u1")
        for call in [
            lambda: fk.fwht(a, norm="ortho", signs=signs, out=out),
            lambda: fk.argmax(a, 0, labels),
            lambda: fk.copyto(out, a),
        ]:
            assert allocations_in(call) == 0
        for call, result in [
            (lambda: fk.fwht(a), out.copy),
            (lambda: fk.ascontiguousarray(turned), out.copy),
            (lambda: fk.max(a, 0), signs.copy),
            (lambda: fk.max(a), lambda: a[0, 0]),
            (lambda: fk.top_k(a, 2), lambda: fk.max_with_index(a, 1, keepdims=True)),
            (lambda: fk.tobytes(turned), a.tobytes),
        ]:
            assert 0 < allocations_in(call) <= allocations_in(result)
        """
    )


def test_batch_allocates_a_constant_number_of_blocks_beyond_its_results(run):
    run(
        """
        signs = np.ones(64, "f4")
        def beyond_results(count):
            arrays = [a.copy() for _ in range(count)]
            return [
                allocations_in(lambda: fk.batch(fk.fwht, arrays, out=arrays, signs=signs)),
                allocations_in(lambda: fk.batch(fk.max, arrays)) - count,
                allocations_in(lambda: fk.batch(fk.tobytes, arrays)) - count,
            ]
        assert beyond_results(30) == beyond_results(1000)
        assert 0 < min(beyond_results(30)) <= max(beyond_results(30)) < 12
        """
    )


def test_each_failed_allocation_is_a_memory_error_that_leaves_out_unwritten(run):
    run(
        """
        from concurrent.futures import ThreadPoolExecutor
        long = np.resize(a, 2**19).astype("f2")
        out, errors = np.empty_like(long), 0
        calls = [
            lambda: fk.fwht(long, order="sequency", norm="ortho", out=out),
            lambda: fk.copyto(out.reshape(512, -1), out.reshape(-1, 512).T) or out,
            lambda: fk.fwht(a, axis=0, signs=[1] * 48),
            lambda: fk.nanargmax(long.reshape(-1, 2), 0),
            lambda: fk.max_with_index(long),
            lambda: fk.top_k(long, 2**16).indices,
            lambda: fk.quantize(long[::2], "int8", rotate=64, signs=[1] * 64).codes,
            lambda: fk.dequantize(fk.quantize(long, "nvfp4", rotate=2**16), "f2", out=out),
            lambda: fk.batch(fk.fwht, [a, long], norm="ortho", out=[None, out])[0],
            lambda: fk.tobytes(a.T),
        ]
        def check(call):
            global errors
            with ThreadPoolExecutor(1) as other:  # so that this thread has no scratch yet
                out[...] = long
                want = np.array(other.submit(call).result())
            out[...] = long
            # First, because glibc aborts if it has no room for a thread's local variables.
            fk.last_route(), np.ones(3).astype("f2").max()
            for outcome in outcomes_of_failures(call):
                if isinstance(outcome, MemoryError):
                    errors += 1
                    assert np.array_equal(out, long)
                else:
                    assert np.array_equal(outcome, want)
                out[...] = long
        for call in calls:
            with ThreadPoolExecutor(1) as fresh:
                fresh.submit(check, call).result()
        assert errors > 2 * len(calls)
        """
    )


def test_calls_go_on_alone_while_threads_cannot_be_created(run):
    run(
        """
        large = np.resize(a, 2**21)
        for refuses, threads in [(True, 1), (False, 3)]:
            ctypes.c_bool.in_dll(shim, "refuses_threads").value = refuses
            assert fk.argmax(large) == large.argmax() and fk.last_route().threads == threads
        """
    )
