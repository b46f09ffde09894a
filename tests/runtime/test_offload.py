"""The pipeline that takes host arrays through a GPU, against a plug-in that runs on the CPU."""

from pathlib import Path

import pytest
from support.interpreters import TESTS, run_pytest, run_with_gpu

STEPS = ["streams", "allocate", "staging", "upload", "event", "launch", "download", "wait"]


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["batch", "copy", "hadamard", "reduce"])
def test_cuda_cases_of_each_operation_pass_with_the_plugin(plugin, operation):
    files = Path(TESTS, "ops").glob(f"test_{operation}*.py")
    run_pytest(
        "cuda and not large", files, FASTKERN_GPU_LIBRARY=plugin, FASTKERN_TEST_REQUIRE="cuda"
    )


def test_only_pageable_memory_is_staged_unless_locking_it_is_faster(plugin):
    script = """
        favour_gpu()
        assert backend_of_right_answer() == "cuda"
        assert counts().calls == 16 and counts().staged_bytes == 2 * SIGNAL.nbytes
        locked = fk.pinned_empty(SIGNAL.shape, "f4")
        locked[...] = SIGNAL
        assert backend_of_right_answer(locked, out=fk.pinned_empty(SIGNAL.shape, "f4")) == "cuda"
        del locked
        favour_gpu(pin_rate=1e12, pin_seconds=0)
        assert backend_of_right_answer() == "cuda"
        assert counts().staged_bytes == 2 * SIGNAL.nbytes and counts().pins == 0
        plant("pin")
        assert backend_of_right_answer() == "cuda" and counts().staged_bytes == 4 * SIGNAL.nbytes
        """
    run_with_gpu(script, plugin)


def test_batch_larger_than_the_gpus_memory_streams_through(plugin):
    script = """
        fk.set_config(device="cuda")
        assert backend_of_right_answer() == "cuda"
        assert np.array_equal(fk.fwht(SIGNAL.ravel(), block=4096), SPECTRUM.ravel())
        assert np.array_equal(fk.fwht(SIGNAL.T.copy(), axis=0), SPECTRUM.T)
        assert np.array_equal(fk.argmax(SIGNAL, 0), SIGNAL.argmax(0))
        assert fk.tobytes(SIGNAL, "F") == SIGNAL.tobytes("F")
        with pytest.raises(MemoryError, match="out of memory"):
            fk.fwht(SIGNAL.ravel())
        assert counts().used_bytes == 0 < counts().max_used_bytes
        """
    run_with_gpu(script, plugin, TEST_PLUGIN_BYTES=50_000)


@pytest.mark.parametrize("step", STEPS)
def test_failure_that_spares_the_input_reruns_on_the_cpu_with_one_warning(plugin, step):
    script = f"""
        favour_gpu()
        plant("{step} 0")
        x = SIGNAL.copy()
        with pytest.warns(RuntimeWarning, match="a planted fault in {step}"):
            assert backend_of_right_answer(out=x) == CPU
        with fk.config(device="cuda"), pytest.raises((RuntimeError, MemoryError), match="planted"):
            fk.fwht(SIGNAL, out=x)
        assert np.array_equal(x, SPECTRUM)
        for lives in range(1, 16 * ({step!r} not in ("streams", "staging"))):
            plant(f"{step} {{lives}}")
            assert backend_of_right_answer() == CPU and "planted" in fk.last_route().reason
        plant("")
        assert backend_of_right_answer() == "cuda" and counts().used_bytes == 0
        """
    run_with_gpu(script, plugin)


@pytest.mark.parametrize("step", [step for step in STEPS if step not in ("streams", "staging")])
def test_only_a_forced_call_risks_its_input(plugin, step):
    script = f"""
        favour_gpu()
        plant("{step} 12")
        x = SIGNAL.copy()
        assert backend_of_right_answer(x, out=x) == CPU
        assert "overwrites its input" in fk.last_route().reason
        fk.set_config(device="cuda")
        with pytest.raises(RuntimeError, match="fault in {step}; the output is partly written"):
            fk.fwht(x, out=x)
        assert counts().used_bytes == 0
        """
    run_with_gpu(script, plugin)


def test_batch_of_gpu_arrays_enters_the_library_once(plugin):
    script = """
        arrays = [fk.to_device(row[: 2**bits]) for bits, row in enumerate(SIGNAL[:12])]
        found = fk.batch(fk.argmax, arrays)
        assert (counts().entries, counts().calls) == (1, 12)
        assert [i.to_numpy() for i in found] == [a.to_numpy().argmax() for a in arrays]
        plant("launch 7")
        with pytest.raises(RuntimeError, match=r"arrays\\[7\\].*planted"):
            fk.batch(fk.fwht, arrays)
        plant("unsupported")
        x = SIGNAL.copy()
        with fk.config(device="cuda"), pytest.raises(RuntimeError, match=r"arrays\\[1\\].*float64"):
            fk.batch(fk.fwht, [x, np.ones(4)], out=[x, None])
        assert np.array_equal(x, SIGNAL)
        """
    run_with_gpu(script, plugin)


def test_to_device_describes_its_result_without_host_memory_of_that_size(plugin):
    script = """
        import tracemalloc
        there = fk.to_device(SIGNAL)
        tracemalloc.start()
        copy = fk.to_device(there)
        assert tracemalloc.get_traced_memory()[1] < SIGNAL.nbytes / 100
        assert np.array_equal(copy.to_numpy(), SIGNAL)
        """
    run_with_gpu(script, plugin)


def test_threads_release_each_input_of_an_unknown_stream_once(plugin):
    script = """
        import sys, weakref
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        there, alive = fk.to_device(SIGNAL[0]), weakref.WeakSet()
        class Bare:
            __cuda_array_interface__ = there.__cuda_array_interface__
        def call(_):
            alive.add(bare := Bare())
            return fk.argmax(bare).to_numpy()
        with ThreadPoolExecutor(8) as pool:
            assert set(map(int, pool.map(call, range(2000)))) == {SIGNAL[0].argmax()}
        fk.argmax(there)
        assert len(alive) == 0
        """
    run_with_gpu(script, plugin)
