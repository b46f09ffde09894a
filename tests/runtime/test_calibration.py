import json
import os

import pytest
from support.interpreters import python, run_script, run_with_gpu

import fastkern as fk
from fastkern._cli import calibrate
from fastkern._cli.main import main
from fastkern._core import cost_model, runtime
from fastkern._core.system import fingerprint

# So slow a CPU that only these rates can explain a choice of the GPU.
SLOW = {work: [1e3] * 5 for work in runtime.WORKLOADS} | {"copy": [1e10] * 5}
RATES = cost_model.DEFAULTS | {"one_thread": SLOW, "all_threads": SLOW}
SETTINGS = {"threads": 256, "gpu_library": ""}
STORED = {"format_version": 1, "hardware": fingerprint(), "rates": RATES}
TEXT = json.dumps(STORED, indent=1)


def route_with(content, plugin, folder):
    (folder / "fastkern").mkdir()
    (folder / "fastkern/calibration.json").write_bytes(content)
    script = """
        warnings.simplefilter("always")
        fk.info(), backend_of_right_answer()
        print(backend_of_right_answer())
        """
    return run_with_gpu(script, plugin, XDG_CACHE_HOME=folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_stored_rates_decide_even_as_a_windows_editor_saves_them(plugin, tmp_path, encoding):
    done = route_with(TEXT.replace("\n", "\r\n").encode(encoding), plugin, tmp_path)
    assert (done.stdout, done.stderr) == ("cuda\n", "")


def test_damaged_file_is_ignored_with_one_warning(plugin, tmp_path):
    done = route_with(TEXT[:-9].encode(), plugin, tmp_path)
    assert done.stdout == f"{fk.get_config().isa}\n"
    assert done.stderr.count("RuntimeWarning: ignoring") == 1
    assert "calibration.json: it is not JSON" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not JSON"),
        ("[" * 60_000, "not JSON"),
        (" " * 70_000 + TEXT, "too large"),
        ("[]", "format version 1"),
        (json.dumps(STORED | {"format_version": 2}), "format version 1"),
        (json.dumps(STORED | {"hardware": fingerprint() | {"cpu": "Z80"}}), "other hardware"),
        (json.dumps(STORED | {"settings": []}), "no number of threads"),
        (json.dumps(STORED | {"settings": SETTINGS | {"threads": 0}}), "fewer threads"),
        (json.dumps(STORED | {"settings": SETTINGS | {"gpu_library": "a.so"}}), "another GPU"),
        (json.dumps(STORED | {"rates": None}), "rates is no object"),
        (
            json.dumps(STORED | {"rates": RATES | {"one_thread": SLOW | {"copy": [1]}}}),
            "copy is no list",
        ),
        *(
            (
                json.dumps(STORED | {"rates": RATES | {"link_rate": rate}}),
                "link_rate is no positive",
            )
            for rate in (0, -1, float("nan"), float("inf"), 10**400, "1", True, None)
        ),
    ],
    ids=lambda text: text[-20:],
)
def test_reader_says_what_is_wrong(content, message):
    with pytest.raises(ValueError, match=message):
        cost_model.parse(content.encode(), fingerprint())


@pytest.mark.slow
def test_calibrate_stores_a_file_that_loads(plugin, tmp_path):
    lines = python(
        "-m", "fastkern", "calibrate", XDG_CACHE_HOME=tmp_path, FASTKERN_GPU_LIBRARY=plugin
    ).stdout
    (stored,) = (tmp_path / "fastkern").iterdir()
    assert str(stored) in lines
    rates = cost_model.parse(stored.read_bytes(), fingerprint(), plugin.name)
    assert all(rates[name] != default for name, default in cost_model.DEFAULTS.items())


def test_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calibrate.store(RATES)
    with pytest.raises(TypeError):
        calibrate.store(RATES | {"kernel_rate": object()})
    (file,) = (tmp_path / "fastkern").iterdir()
    assert json.loads(file.read_text())["rates"] == RATES


def test_rates_that_a_file_lacks_keep_their_defaults():
    content = json.dumps(STORED | {"rates": {"one_thread": {"copy": [7] * 5}, "pin_rate": 9}})
    one_thread = cost_model.DEFAULTS["one_thread"] | {"copy": [7] * 5}
    assert cost_model.parse(content.encode(), fingerprint()) == cost_model.DEFAULTS | {
        "one_thread": one_thread,
        "pin_rate": 9,
    }


@pytest.mark.parametrize("make", [pytest.param("mkfifo", marks=pytest.mark.posix), "mkdir"])
def test_what_is_no_regular_file_is_ignored_with_a_warning_that_names_no_folder(tmp_path, make):
    (tmp_path / "fastkern").mkdir()
    getattr(os, make)(tmp_path / "fastkern/calibration.json")
    done = run_script("assert fk.argmax(np.arange(2**20)) == 2**20 - 1", XDG_CACHE_HOME=tmp_path)
    assert done.stderr.count("RuntimeWarning: ignoring calibration.json") == 1
    assert str(tmp_path) not in done.stderr


def test_calibrate_stores_nothing_under_a_narrower_isa(tmp_path, monkeypatch, capsys):
    if fk.get_config().isa == "scalar":
        pytest.skip("this CPU has no wider ISA")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with fk.config(isa="scalar"):
        assert main(["calibrate"]) == 2
    assert "unset FASTKERN_ISA" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.linux
def test_calibrate_with_too_little_memory_gives_a_message(tmp_path):
    script = """
        from fastkern._cli.main import main
        from support.memory_limit import limit_memory
        limit_memory(400)
        assert main(["calibrate"]) == 2
        """
    done = run_script(script, XDG_CACHE_HOME=tmp_path)
    assert done.stderr.startswith("fastkern: there is not enough free memory")
