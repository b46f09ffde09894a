"""`fastkern run` beside `python`."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

PROGRAMS = {
    "arguments": """
import atexit, pickle, sys
class Own: ...
print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path[0], sorted(globals()))
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))) is Own))
""",
    "status": "raise SystemExit(7)",
    "message": "import sys; sys.exit('no luck')",
    "error": "import numpy as np\ndef fail(): np.ones(3).argmax(1)\nfail()",
    "hook": "import sys\nsys.excepthook = lambda *e: print(e[2].tb_frame.f_code.co_name)\n1 / 0",
    "syntax": "def (",
    "interrupt": "raise KeyboardInterrupt",
    "warning": "import numpy as np\nnp.nanmax(np.full(2, np.nan))",
    "spawn": """
import multiprocessing
def double(x): return 2 * x
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool: print(pool.map(double, [4]))
""",
}
RUN = ["-m", "fastkern", "run"]


def finished(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_script_runs_as_under_python(tmp_path, name):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/program.py").write_text(PROGRAMS[name])
    command = [os.path.join("inner", "program.py"), "--stats", "--", "-m", "two words"]
    assert finished(tmp_path, *RUN, *command) == finished(tmp_path, *command)
    assert [path.name for path in tmp_path.rglob("*.*")] == ["program.py"]


@pytest.mark.parametrize("name", ["arguments", "error"])
@pytest.mark.parametrize("start", [["-m", "package"], ["package"], ["-m", "missing"]])
def test_a_module_or_folder_runs_as_under_python(tmp_path, name, start):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__main__.py").write_text(PROGRAMS[name])
    assert finished(tmp_path, *RUN, *start, "-h") == finished(tmp_path, *start, "-h")


def test_a_script_may_be_in_any_encoding_that_python_reads(tmp_path):
    (tmp_path / "latin.py").write_bytes(b"# coding: latin-1\r\nprint(ascii('\xe9'))\r\n")
    (tmp_path / "marked.py").write_bytes("print(ascii('\xe9'))".encode("utf-8-sig"))
    for name in ("latin.py", "marked.py"):
        assert finished(tmp_path, *RUN, name) == (0, "'\\xe9'\n", "")


def test_statistics_count_the_native_calls_and_explain_the_others(tmp_path):
    (tmp_path / "p.py").write_text(
        "import numpy as np\na = np.ones(4)\nnp.argmax(a), np.argmax(a), np.argmax([1]), "
        "np.max(a, initial=0)\nexit(3)"
    )
    status, output, lines = finished(tmp_path, *RUN, "--stats", "p.py")
    assert (status, output) == (3, "")
    rows = [line.split(None, 3) for line in lines.splitlines()]
    assert rows[1::2] == [["np.argmax", "2", "1"], ["np.max", "0", "1"]]
    assert "no plain NumPy array" in rows[2][3]
    assert "initial" in rows[4][3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "required"), (["no.py"], "cannot open no.py"), (["--fast", "x"], "--fast")],
)
def test_a_bad_command_names_the_cause(tmp_path, arguments, message):
    status, _, lines = finished(tmp_path, *RUN, *arguments)
    assert status == 2
    assert message in lines


CORE = "numpy._core" if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else "numpy.core"
SHIPPED_TESTS = {
    "numpy": [
        *(f"{CORE}.tests.test_{name}" for name in ("api", "numeric", "overrides", "multiarray")),
        "numpy.lib.tests.test_nanfunctions",
        *("-m", "not slow"),
        *("-k", "not test_multiarray or max or min or Max or Min or copy or Copy"),
    ],
    "xarray": [
        "xarray.tests.test_dataarray",
        "xarray.tests.test_duck_array_ops",
        "-k",
        "Reduce or argmin_max",
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("library", SHIPPED_TESTS)
def test_a_librarys_own_tests_give_the_same_results_patched(tmp_path, library):
    def results(*prefix):
        command = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=out.xml", "--pyargs"]
        lines = finished(tmp_path, *prefix, *command, *SHIPPED_TESTS[library])[2]
        cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
        return {
            (case.get("classname"), case.get("name")): [part.tag for part in case] for case in cases
        }, lines

    (plain, _), (patched, statistics) = results(), results(*RUN, "--stats")
    assert patched == plain
    assert sum(not verdict for verdict in plain.values()) > 300
    assert (
        sum(int(line.split()[1]) for line in statistics.splitlines() if line.startswith("np."))
        > 300
    )
