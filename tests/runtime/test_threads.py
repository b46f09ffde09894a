"""Many Python threads at once. On a free-threaded Python, they really run at the same time."""

import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.backends import skip_unless
from support.interpreters import run_script, run_with_gpu

import fastkern as fk


@pytest.fixture
def frequent_switches():
    """With a GIL, the threads otherwise hardly ever meet."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_the_gil_stays_off(plugin):
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    skip_unless(is_free_threaded, "free-threaded", "this Python always has a GIL")
    script = """
        import importlib.machinery, pkgutil, sys
        for module in pkgutil.walk_packages(fk.__path__, "fastkern."):
            spec = module.module_finder.find_spec(module.name)
            if isinstance(spec.loader, importlib.machinery.ExtensionFileLoader):
                importlib.import_module(module.name)
        assert fk.argmax(fk.to_device(SIGNAL)).to_numpy() == SIGNAL.argmax()
        assert not sys._is_gil_enabled()
        """
    run_with_gpu(script, plugin)


def test_sixteen_threads_with_their_own_settings_get_right_answers():
    a = np.random.default_rng(0).standard_normal((384, 1024), np.float32)
    calls = [
        lambda: fk.fwht(a),
        lambda: fk.ifwhtn(a[:256], order="sequency"),
        lambda: fk.fwht(np.sign(a), axis=0, matrix="quarot"),
        lambda: fk.argminmax(a, 0),
        lambda: fk.nanmax(a.T),
        lambda: fk.ascontiguousarray(a.T),
        lambda: fk.batch(fk.argmax, list(a)),
    ]
    answers, isas = [call() for call in calls], fk.info().isas

    def keep_calling(number):
        isa = isas[number % len(isas)]
        with fk.config(threads=1 + number % 5, isa=isa, device="cpu"):
            for turn in np.random.default_rng(number).integers(0, len(calls), 20):
                assert np.array_equal(calls[turn](), answers[turn])
                assert fk.last_route().backend == isa

    with ThreadPoolExecutor(16) as callers:
        assert len(list(callers.map(keep_calling, range(16)))) == 16


@pytest.mark.usefixtures("frequent_switches")
def test_small_calls_on_shared_arrays_keep_their_answers_and_references():
    a, signs = np.random.default_rng(0).standard_normal((6, 48), np.float32), np.ones(48, np.int8)
    rows = list(a)
    calls = [
        lambda: fk.argmax(a),
        lambda: fk.max_with_index(a, 1),
        lambda: fk.top_k(a, 3),
        lambda: fk.fwht(a, signs=signs),
        lambda: fk.astype(a.T, np.float16),
        lambda: fk.dequantize(fk.quantize(a, "int4", block=16, rotate=16)),
        lambda: fk.batch(fk.minmax, rows),
        lambda: fk.max(a, initial=0),
    ]
    answers, held = [call() for call in calls], (sys.getrefcount(a), sys.getrefcount(signs))

    def keep_calling(seed):
        turns = np.random.default_rng(seed).integers(0, len(calls), 1500)
        return all(np.array_equal(calls[turn](), answers[turn]) for turn in turns)

    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(keep_calling, range(8)))
    assert (sys.getrefcount(a), sys.getrefcount(signs)) == held


@pytest.mark.usefixtures("frequent_switches")
def test_the_settings_of_the_process_may_change_during_calls():
    a, isas = np.random.default_rng(0).standard_normal((512, 1024), np.float32), fk.info().isas
    indices, spectrum, before = a.argmax(0), fk.fwht(a), fk.get_config()

    def change_and_call(number):
        for turn in range(number, number + 20):
            fk.set_config(threads=1 + turn % 4, isa=isas[turn % len(isas)], device="cpu")
            assert np.array_equal(fk.argmax(a, 0), indices)
            assert np.array_equal(fk.fwht(a), spectrum)
            assert fk.last_route().backend in isas

    try:
        with ThreadPoolExecutor(6) as callers:
            list(callers.map(change_and_call, range(6)))
    finally:
        fk.set_config(threads=before.threads, isa=before.isa, device=before.device)


@pytest.mark.parametrize("with_gpu", [False, True])
@pytest.mark.parametrize("repeat", range(3))
def test_many_threads_may_make_the_first_call_at_once(with_gpu, repeat, request):
    script = f"""
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        large = np.random.default_rng(0).standard_normal(2**20, np.float32)
        class Lender:
            __dlpack__, __dlpack_device__ = large.__dlpack__, large.__dlpack_device__
        calls = [
            lambda: fk.argmax(large),
            lambda: fk.fwht(large[: 172 * 8]),
            lambda: fk.fwht(large[: 12 * 20 * 4], matrix="kronecker"),
            lambda: fk.argmin(type("Another", (Lender,), {{}})()),
            lambda: fk.dequantize(fk.quantize(large, "mxfp4", rotate=32)),
            lambda: len(fk.info().gpus),
            lambda: fk.pinned_empty(3).shape,
        ]
        start = threading.Barrier(12)
        def call_each(number):
            start.wait()
            first = ({repeat} + number // 4) % len(calls)
            return {{k % len(calls): calls[k % len(calls)]() for k in range(first, first + 7)}}
        with ThreadPoolExecutor(12) as callers:
            for answers in list(callers.map(call_each, range(12))):
                assert all(np.array_equal(answers[k], call()) for k, call in enumerate(calls))
        if {with_gpu}:
            from support.fake_gpu import counts
            assert counts().starts == 1
        """
    library = {"FASTKERN_GPU_LIBRARY": request.getfixturevalue("plugin")} if with_gpu else {}
    run_script(script, FASTKERN_NUM_THREADS=3, **library)
