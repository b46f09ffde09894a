import json

import pytest
from processes import python, run_with_gpu

from fastkern import _calibration
from fastkern._hardware import fingerprint

# So slow a CPU that only these rates can explain a choice of the GPU.
SLOW = {work: [1e3] * 5 for work in _calibration.WORKS} | {"copy": [1e10] * 5}
RATES = _calibration.DEFAULTS | {"one_thread": SLOW, "all_threads": SLOW}
# As version 1 of the format is written; later releases have to go on reading this.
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
    assert done.stdout != "cuda\n"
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
        _calibration.parse(content.encode(), fingerprint())


def test_calibrate_stores_a_file_that_loads(plugin, tmp_path):
    lines = python(
        "-m", "fastkern", "calibrate", XDG_CACHE_HOME=tmp_path, FASTKERN_GPU_LIBRARY=plugin
    ).stdout
    (stored,) = (tmp_path / "fastkern").iterdir()
    assert str(stored) in lines
    rates = _calibration.parse(stored.read_bytes(), fingerprint())
    assert all(rates[name] != default for name, default in _calibration.DEFAULTS.items())


def test_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    _calibration.store(RATES)
    with pytest.raises(TypeError):
        _calibration.store(RATES | {"kernel_rate": object()})
    assert [json.loads(file.read_text()) for file in (tmp_path / "fastkern").iterdir()] == [STORED]
