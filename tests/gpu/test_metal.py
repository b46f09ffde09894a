"""The Metal library's real host code and shaders, over the emulator in metal/. It shows that the
results are right, and nothing about speed or Apple's compiler."""

import os
import shutil
import subprocess
import sys

import pytest
from support.backends import skip_unless
from support.build import SOURCES
from support.interpreters import TESTS, python, run_pytest, run_with_gpu
from support.metal_emulator import CLANG, build_library

# Tiles of 256 values, so that small arrays take several passes.
SMALL = {"EMULATOR_THREADS": 48, "EMULATOR_SIMD_WIDTH": 8}


@pytest.fixture(scope="module")
def library(build_once):
    skip_unless(
        CLANG and sys.platform == "linux", "metal-emulator", "the emulator needs clang on Linux"
    )
    return build_once(build_library)


def run(script, library, **variables):
    prelude = f"""
        from support.backends import Backend
        from fastkern._core import runtime
        metal, emulator = Backend("metal"), ctypes.CDLL({str(library.with_name("Metal.so"))!r})
        def count(name):
            return ctypes.c_int64.in_dll(emulator, f"emulator_{{name}}").value
        def on_cpu(function, *args, **options):
            with fk.config(device="cpu"):
                return function(*args, **options)
        fk.set_config(device="metal")"""
    return run_with_gpu(prelude + script, library, **variables)


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [0, 1])
def test_selftest_passes_with_a_limit_of_832_threads_in_either_order(library, reverse):
    lines = python(
        "-m", "fastkern", "selftest", FASTKERN_GPU_LIBRARY=library, EMULATOR_REVERSE=reverse
    ).stdout
    assert "metal:0 Emulated GPU" in lines
    assert "metal      160 passed, 209 declined, 0 failed" in lines


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["copy", "hadamard", "reduce"])
def test_random_cases_of_each_operation(library, operation):
    files = [f"{TESTS}/ops/test_{operation}.py"]
    files += [f"{TESTS}/ops/test_reduce_options.py"] * (operation == "reduce")
    variables = {"FASTKERN_GPU_LIBRARY": library, "FASTKERN_TEST_REQUIRE": "metal", **SMALL}
    run_pytest("metal and hypothesis", files, HYPOTHESIS_PROFILE="small", **variables)


@pytest.mark.slow
def test_support_matrix_is_right_about_metal(library):
    variables = {"FASTKERN_GPU_LIBRARY": library, "FASTKERN_TEST_REQUIRE": "metal", **SMALL}
    run_pytest("metal", [f"{TESTS}/tools/test_docs.py"], **variables)


def test_calls_that_have_no_shader_run_on_the_cpu(library):
    script = """
        a = np.float32([2, np.nan, -7, 5])
        for call, want in [
            (lambda: fk.top_k(a, 2).indices, [3, 0]),
            (lambda: fk.top_k(fk.wrap(a), 2).indices.to_numpy(), [3, 0]),
            (lambda: fk.max_with_index(a, skipna=True).indices, 3),
            (lambda: fk.dequantize(fk.quantize(a[2:], "int4", block=2)), [-7, 5]),
            (lambda: fk.absmax(a[2:]), 7),
            (lambda: fk.argmax(a[2:].astype(">f4")), 1),
        ]:
            assert call().tolist() == want
        assert fk.last_route().backend == fk.get_config().isa
        """
    run(script, library)


def test_long_transforms_take_passes_in_place_and_in_the_hosts_memory(library):
    script = """
        from support.arrays import BFLOAT16, assert_same_bits
        fk.info()
        x, copied, own = SIGNAL.ravel()[: 2**16].copy(), count("copied_bytes"), count("own_bytes")
        want = on_cpu(fk.fwht, x, scale=0.5)
        assert_same_bits(metal.fwht(x, scale=0.5, out=x), want)
        assert count("copied_bytes") == copied and count("own_bytes") - own < 64
        for dtype in ("f4", "f2", BFLOAT16):
            x = np.sign(SIGNAL[:6]).reshape(2, -1).astype(dtype)
            options = {"signs": x[1], "norm": "ortho"}
            assert_same_bits(metal.ifwht(x, **options), on_cpu(fk.ifwht, x, **options))
        """
    run(script, library, **SMALL)


def test_threadgroups_follow_the_pipelines_limit_and_nothing_leaks(library):
    script = """
        fk.info()
        live = count("live_objects")
        for dtype in ("f2", "f4", "i4", "i8"):
            a = (SIGNAL[:9] * 3).astype(dtype)
            for axis in (None, 0, 1):
                values, indices = metal.min_with_index(a, axis)
                assert np.array_equal(values, a.min(axis))
                assert np.array_equal(indices, a.argmin(axis))
        assert count("most_threads") == 512 and count("live_objects") == live
        """
    run(script, library, EMULATOR_THREADS=832)


def test_wrapped_and_device_arrays_share_the_hosts_memory(library):
    script = """
        fk.set_config(device="auto")
        a = np.ones(8, "f4")
        wrapped = fk.wrap(a)
        assert metal.fwht(wrapped, out=wrapped) is wrapped and a[0] == 8
        assert wrapped.device == "metal:0" and np.shares_memory(np.from_dlpack(wrapped), a)
        assert not hasattr(wrapped, "__cuda_array_interface__")
        peaks = metal.argmax(fk.to_device(SIGNAL[:3]), 1)
        assert np.array_equal(peaks.to_numpy(), SIGNAL[:3].argmax(1))
        assert count("copied_bytes") == 0
        """
    run(script, library, **SMALL)


def test_casts_run_on_the_cpu_and_so_do_those_of_signs(library):
    script = """
        x = SIGNAL[:4]
        for source in (x, fk.to_device(x)):
            got = fk.astype(source, "f2")
            assert fk.last_route().backend == CPU
            assert np.array_equal(np.from_dlpack(got), x.astype("f2"))
        signs = np.int8([1, -1] * 64)
        want = on_cpu(fk.fwht, x, block=128, signs=signs)
        assert np.array_equal(metal.fwht(x, block=128, signs=signs), want)
        got = metal.fwht(fk.to_device(x), block=128, signs=fk.to_device(signs))
        assert np.array_equal(got.to_numpy(), want)"""
    run(script, library)


def test_float64_is_declined_and_the_first_large_call_times_both(library):
    script = """
        for function in (fk.fwht, fk.argmax):
            with pytest.raises(RuntimeError, match="Metal has no float64"):
                function(np.ones(4))
        fk.set_config(device="auto")
        runtime.swap_thresholds({"offload_bytes": 1024})
        fk.argmax(SIGNAL.astype(float))
        assert fk.last_route().backend == CPU and "no float64" in fk.last_route().reason
        for commits in (2, 0):
            before, x = count("commits"), SIGNAL[:4].copy()
            assert np.array_equal(fk.argmax(x, 1), x.argmax(1))
            assert (count("commits") > before) == (commits > 0)
            fk.argmax(x, 1)
            assert fk.last_route().backend == CPU and "GPU predicted" in fk.last_route().reason
        """
    run(script, library, **SMALL)


def test_auto_leaves_transforms_to_the_cpu_because_metal_flushes_subnormals(library):
    script = """
        fk.set_config(device="auto")
        runtime.swap_thresholds({"offload_bytes": 1024})
        fk.fwht(SIGNAL)
        assert fk.last_route().backend == CPU and "subnormal" in fk.last_route().reason
        assert count("commits") == 0
        """
    run(script, library, **SMALL)


def test_long_calls_are_cut_into_command_buffers_that_the_watchdog_allows(library):
    script = """
        fk.info()
        os.putenv("EMULATOR_WATCHDOG_THREADS", "17000")
        x = SIGNAL[:48].copy()
        assert np.array_equal(metal.copy(x.T, "C"), x.T)
        assert np.array_equal(metal.max_with_index(x, 0).indices, x.argmax(0))
        assert np.array_equal(metal.fwht(x, out=x), SPECTRUM[:48])
        whole = np.sign(SIGNAL[:24, :3072])
        assert np.array_equal(metal.fwht(whole), on_cpu(fk.fwht, whole))
        """
    run(script, library, **SMALL)


def test_results_that_share_a_page_with_the_input_are_bound_once(library):
    script = """
        page = np.zeros(64, "i4")
        page[:16] = np.arange(16) * 7 % 11
        a = page[:16].reshape(4, 4)
        for out in [(page[16:20], page[20:24]), (None, page[24:28]), (page[28:32], None)]:
            values, indices = metal.max_with_index(a, 1, out=out)
            assert np.array_equal(values, a.max(1)) and np.array_equal(indices, a.argmax(1))
        metal.copyto(page[32:48].reshape(4, 4), a.T)
        assert np.array_equal(page[32:48], a.T.ravel())
        """
    run(script, library, **SMALL)


def test_a_forked_child_never_starts_metal(library):
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        os.putenv("EMULATOR_PROCESS", str(os.getpid()))
        if (child := os.fork()) == 0:
            os._exit(not ("forked" in str(fk.info()) and not fk.info().gpus))
        assert os.waitpid(child, 0)[1] == 0 and fk.info().gpus
        """
    run(script, library, **SMALL)


def run_selftest(library, **variables):
    environment = os.environ | {"FASTKERN_GPU_LIBRARY": str(library)} | variables
    command = [sys.executable, "-m", "fastkern", "selftest"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("fault", "status"), [("compiler", 1), ("execution", 1), ("no device", 0)])
def test_selftest_fails_if_there_is_a_gpu_and_the_shaders_do_not_work_on_it(library, fault, status):
    done = run_selftest(library, EMULATOR_FAULT=fault)
    assert (done.returncode, "failed: Metal" in done.stdout) == (status, bool(status))


@pytest.mark.parametrize("fault", ["no default", "old system", "no sharing"])
def test_other_systems_take_the_other_paths(library, fault):
    script = """
        out = np.zeros((2, 8192), "f4")
        metal.fwht(SIGNAL[:2], out=out[:, ::2])
        assert np.array_equal(out[:, ::2], SPECTRUM[:2]) and not out[:, 1::2].any()
        """
    run(script, library, EMULATOR_FAULT=fault, **SMALL)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no device", "there is no GPU"),
        ("discrete", "does not share"),
        ("compiler", "program_source:1:1: error: planted"),
        ("execution", "a planted GPU fault"),
    ],
)
def test_unusable_gpu_is_explained_in_apples_words(library, fault, reason):
    script = f"""
        assert {reason!r} in str(fk.info()) and not fk.info().gpus
        with pytest.raises(RuntimeError, match={reason!r}):
            fk.fwht(SIGNAL)
        """
    run(script, library, EMULATOR_FAULT=fault, **SMALL)


def test_failures_in_a_call_raise_and_leave_the_gpu_usable(library):
    script = """
        x = SIGNAL[:1].copy()
        fk.info()
        for variable, value, error, message in [
            ("EMULATOR_FAULT", "memory", MemoryError, "out of memory"),
            ("EMULATOR_FAULT", "execution", RuntimeError, "planted GPU fault; the output is"),
        ]:
            os.putenv(variable, value)
            with pytest.raises(error, match=message):
                fk.fwht(x, out=x)
            os.unsetenv(variable)
        with pytest.raises(MemoryError, match="longer than a buffer"):
            fk.fwht(SIGNAL)
        assert np.array_equal(metal.fwht(x), SPECTRUM[:1])
        """
    run(script, library, EMULATOR_BUFFER_BYTES=2**19, **SMALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "right", "wrong", "complaint"),
    [
        (
            "hadamard/kernels.metal",
            "        threadgroup_barrier(mem_flags::mem_threadgroup);",
            "",
            "self-test's transform went wrong",
        ),
        (
            "reduce/kernels.metal",
            "other_position < position",
            "other_position > position",
            "self-test's reduction went wrong",
        ),
        ("encoder.c", '"endEncoding"', '"endEncode"', "has no method endEncode"),
    ],
    ids=["barrier", "tie", "selector"],
)
def test_planted_faults_are_caught(library, tmp_path, file, right, wrong, complaint):
    sources = shutil.copytree(SOURCES, tmp_path / "src")
    text = (sources / "gpu/metal" / file).read_text()
    assert text.count(right) == 1
    (sources / "gpu/metal" / file).write_text(text.replace(right, wrong))
    done = run_selftest(build_library(tmp_path, sources))
    assert done.returncode != 0
    assert complaint in done.stdout + done.stderr
