"""Calls that meet a fork, the interpreter's exit, or another thread that reshapes their array."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.backends import require_module
from support.interpreters import run_script

import fastkern as fk
from fastkern._core.system import fingerprint


@pytest.fixture
def calibrated(tmp_path):
    """Variables under which the first large call reads a file and opens a library."""
    (tmp_path / "fastkern").mkdir()
    stored = {"format_version": 1, "hardware": fingerprint(), "rates": {}}
    (tmp_path / "fastkern/calibration.json").write_text(json.dumps(stored))
    return {"XDG_CACHE_HOME": tmp_path}


def test_no_call_imports_a_module(plugin):
    script = """
        import sys
        class Subclass(np.ndarray): ...
        x, before = np.ones((3, 768)), set(sys.modules)
        fk.fwht(x), fk.fwht(x.tolist(), signs=x[0].view(Subclass), matrix=fk.hadamard(12))
        fk.ifwht(np.arange(2**20), dtype="i4"), fk.max_with_index([1, 2]), fk.argabsmax(x * 1j)
        fk.tobytes([1]), fk.batch(fk.fwht, iter(x), out=x), fk.argmax(x, 0, np.empty(768, ">i2"))
        fk.last_route(), fk.get_config(), str(fk.info()), fk.to_device([1]), fk.pinned_empty(3)
        assert set(sys.modules) == before, set(sys.modules) - before
        import dask.array as da
        before = set(sys.modules)
        fk.argmax(fk.fwht(da.ones(8, chunks=2)))
        assert not [name for name in set(sys.modules) - before if "fastkern" in name]
        """
    run_script(script, FASTKERN_GPU_LIBRARY=plugin)


# A child hangs if it is forked while another thread makes PyTorch's first call of an operator, so
# the operators are used once beforehand.
BFLOAT16_INPUT = (
    "import torch; x, options = torch.ones(4).bfloat16(), {'initial': 0}; "
    "x[0].clone(), fk.max(x), fk.max(x.float(), **options)"
)


@pytest.mark.posix
@pytest.mark.parametrize(
    ("module", "make_input"),
    [
        ("json", "x, options = np.ones(2**20), {}"),
        ("ml_dtypes", BFLOAT16_INPUT),
    ],
    ids=["json", "ml_dtypes"],
)
def test_child_forked_during_an_optional_import_can_call(module, make_input, calibrated):
    require_module("torch" if "torch" in make_input else "numpy"), require_module(module)
    script = f"""
        import os, signal, sys, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        {make_input}
        is_importing = threading.Event()
        def slow_import(event, arguments):
            if event == "exec" and {module!r} in arguments[0].co_filename:
                is_importing.set(), time.sleep(0.1)
        sys.addaudithook(slow_import)
        threading.Thread(target=fk.max, args=[x], kwargs=options).start()
        assert is_importing.wait(60)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(int(fk.max(x, **options) != 1) or __import__({module!r}) is None)
        assert os.wait()[1] == 0
        """
    run_script(script, **calibrated)


@pytest.mark.parametrize("owner", ["__main__", "numpy", "sys"])
def test_first_large_call_can_come_from_a_destructor_at_exit(owner, calibrated):
    script = f"""
        import os, sys
        class Late:
            def __del__(self, x=np.ones(2**20), fwht=fk.fwht, write=os.write):
                write(1, b"%d" % fwht(x).item(0))
        sys.modules[{owner!r}].late = Late()
        """
    done = run_script(script, **calibrated)
    assert (done.stdout, done.stderr) == (str(2**20), "")


def test_another_thread_may_set_the_shape_during_a_call():
    run_script(
        """
        import sys, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        sys.setswitchinterval(1e-5)
        a, out = np.zeros(2**18, "f4"), np.zeros(2**18, "f4")
        a[::2], a[-1] = 1, 2
        want, paired = a.copy(), fk.fwht(a, block=2)
        def keep_reshaping():
            while True:
                for shape in [(512, 512), (2,) * 18, (4, -1), (8, 8, -1), (-1,)]:
                    a.shape = out.shape = shape
                    np.empty((0,) * len(shape))  # which reuses the memory of the old shape
        threading.Thread(target=keep_reshaping, daemon=True).start()
        for _ in range(150):
            assert np.array_equal(fk.copy(a).ravel(), want) and fk.tobytes(a) == want.tobytes()
            assert fk.argmax(a) == a.size - 1 and fk.max(a, -1).max() == 2
            assert np.array_equal(fk.fwht(a, block=2, signs=[1, 1]).ravel(), paired)
            assert all(np.array_equal(b.ravel(), want) for b in fk.batch(fk.copy, [a] * 3))
            assert fk.batch(fk.argmax, [a] * 3) == [a.size - 1] * 3
            for call, result in [
                (lambda: fk.copyto(out, a), want), (lambda: fk.fwht(a, block=2, out=out), paired)
            ]:
                try:
                    call()
                except ValueError:  # the two shapes differed just then
                    continue
                assert np.array_equal(out.ravel(), result)
        """,
        FASTKERN_DEVICE="cpu",
    )


def test_unbuilt_source_tree_says_what_to_do(tmp_path):
    built = shutil.ignore_patterns("*.so", "*.pyd", "*.dylib", "gpu_entry.py", "__pycache__")
    shutil.copytree(Path(fk.__file__).parent, tmp_path / "fastkern", ignore=built)
    command = [sys.executable, "-ES", "-c", "import fastkern"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "ImportError: this is fastkern's source tree, and it is unbuilt" in done.stderr
    assert "pip install -e ." in done.stderr
