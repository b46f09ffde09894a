"""The choice between CPU and GPU, against a plug-in that runs on the CPU. A process loads its
library only once, so each test has a process of its own."""

import os

import pytest
from support.build import build
from support.interpreters import python, run_script, run_with_gpu

import fastkern as fk


def test_default_rates_offload_long_transforms_on_few_threads_and_say_why(plugin):
    script = r"""
        import re
        fk.info()
        x = np.resize(SIGNAL, 2**24)
        for threads, call, backend in [
            (1, lambda: fk.fwht(x), "cuda"),
            (1, lambda: fk.fwht(x[: 2**18]), CPU),
            (16, lambda: fk.fwht(x, block=128), CPU),
            (16, lambda: fk.argmax(x), CPU),
            (16, lambda: fk.copy(x), CPU),
        ]:
            with fk.config(threads=threads):
                call()
            route = fk.last_route()
            pattern = r"GPU predicted ([\d.]+) ms with transfers, CPU ([\d.]+) ms"
            gpu, cpu = map(float, re.fullmatch(pattern, route.reason).groups())
            assert route.backend == backend and (gpu < cpu) == (backend == "cuda"), route
        fk.fwht(x[:4096])
        assert "too little work" in fk.last_route().reason
        """
    run_with_gpu(script, plugin)


def test_page_locked_memory_tips_the_choice(plugin):
    script = """
        pageable, locked = np.resize(SIGNAL, (2**21)), fk.pinned_empty(2**21, "f4")
        locked[...] = pageable
        with fk.config(threads=1):
            assert fk.argmax(pageable) == pageable.argmax() and fk.last_route().backend == CPU
            assert fk.argmax(locked) == pageable.argmax() and fk.last_route().backend == "cuda"
        """
    run_with_gpu(script, plugin)


def test_driver_starts_only_once_the_savings_have_paid_for_it(plugin):
    script = """
        favour_gpu(start_seconds=2.5)  # each call would save a second
        for _ in range(3):
            assert backend_of_right_answer() == CPU and "starting the GPU" in fk.last_route().reason
        assert counts().starts == 0
        assert backend_of_right_answer() == backend_of_right_answer() == "cuda"
        assert counts().starts == 1
        """
    run_with_gpu(script, plugin)


@pytest.mark.linux
def test_driver_starts_at_once_in_a_process_that_uses_cuda(plugin, tmp_path):
    (tmp_path / "driver.c").write_text(
        "int active;\n"
        "int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *state) {\n"
        "    return *flags = 0, *state = active && device == 1, device > 1;\n"
        "}\n"
    )
    script = f"""
        favour_gpu(start_seconds=1e9)
        driver = ctypes.CDLL({str(build(tmp_path / "libcuda.so", [tmp_path / "driver.c"]))!r})
        assert backend_of_right_answer() == CPU
        ctypes.c_int.in_dll(driver, "active").value = 1
        assert backend_of_right_answer() == "cuda"
        """
    run_with_gpu(script, plugin)


def test_what_the_gpu_lacks_stays_on_the_cpu_or_raises_if_forced(plugin):
    script = """
        favour_gpu()
        fk.fwht(SIGNAL.astype(float))
        assert fk.last_route().backend == CPU and "lacks float64" in fk.last_route().reason
        assert counts().starts == 0
        fk.set_config(device="cuda")
        assert fk.fwht(np.float32([1, 2])).tolist() == [3, -1] and fk.last_route().backend == "cuda"
        with pytest.raises(RuntimeError, match="lacks float64"):
            fk.argmax(np.ones(3))
        with fk.config(device="metal"), pytest.raises(RuntimeError, match="is for CUDA"):
            fk.fwht(SIGNAL)
        assert list(map(str, fk.info().gpus)) == ["cuda:0 Test GPU 0, 1 GiB"]
        assert "cuda" not in fk.info().missing
        """
    run_with_gpu(script, plugin, TEST_PLUGIN_FAULT="unsupported")


@pytest.mark.parametrize(
    ("library", "fault", "reason"),
    [
        ("{plugin}", "driver", "the test driver is missing"),
        ("{plugin}", "abi", "another ABI version"),
        ("{plugin}.absent", "", "did not load"),
        (__file__, "", "did not load"),
        ("./libtest.so", "", "must be an absolute path"),
    ],
    ids=["no driver", "other ABI", "no file", "no library", "relative path"],
)
def test_without_a_usable_gpu_the_cpu_runs_and_info_says_why(plugin, library, fault, reason):
    script = f"""
        favour_gpu()
        for _ in range(2):
            assert backend_of_right_answer() == CPU and {reason!r} in fk.last_route().reason
        assert not fk.info().gpus and {reason!r} in fk.info().missing["cuda"]
        assert {reason!r} in str(fk.info())
        with fk.config(device="cuda"), pytest.raises(RuntimeError, match={reason!r}):
            fk.fwht(SIGNAL)
        """
    run_with_gpu(script, library.format(plugin=plugin), TEST_PLUGIN_FAULT=fault, cwd=plugin.parent)


def test_child_forked_after_the_gpu_started_uses_the_cpu(plugin):
    script = """
        favour_gpu()
        assert backend_of_right_answer() == "cuda"
        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork() == 0:
            os._exit(backend_of_right_answer() != CPU or "forked" not in fk.last_route().reason)
        assert os.wait()[1] == 0 and backend_of_right_answer() == "cuda"
        """
    run_with_gpu(script, plugin)


@pytest.mark.parametrize(
    ("command", "state"),
    [
        (["info"], "other ABI"),
        (["selftest"], "no library"),
        pytest.param(["report", "--quick"], "absent", marks=pytest.mark.slow),
    ],
)
def test_output_that_users_share_names_no_folder(plugin, tmp_path, command, state):
    library = tmp_path / "Private Name" / "libgpu.so"
    (library.parent / "fastkern").mkdir(parents=True)
    (library.parent / "fastkern/calibration.json").write_text("damaged")
    if state != "absent":
        library.write_bytes(plugin.read_bytes() if state == "other ABI" else b"text")
    variables = {"XDG_CACHE_HOME": library.parent, "TEST_PLUGIN_FAULT": "abi"}
    status = int(command == ["selftest"])  # A library that does not load fails the selftest.
    done = python(
        "-m", "fastkern", *command, status=status, FASTKERN_GPU_LIBRARY=library, **variables
    )
    assert "libgpu.so" in done.stdout
    for folder in ("Private", "Name", tmp_path.name, os.path.dirname(fk.__file__)):
        assert folder not in done.stdout + done.stderr


@pytest.mark.posix
def test_library_path_that_is_not_utf8_leaves_the_cpu_to_answer():
    script = "assert fk.argmax(np.arange(2**19)) == 2**19 - 1 and 'did not load' in str(fk.info())"
    run_script(script, FASTKERN_GPU_LIBRARY=os.fsdecode(b"/caf\xe9/lib\xff.so"))
