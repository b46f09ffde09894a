"""The commands `info` and `selftest`."""

import re
from functools import wraps

from support.interpreters import python

import fastkern as fk
from fastkern._cli.main import main


def test_info_tells_the_present_backends_from_the_missing_ones():
    lines = python("-m", "fastkern", "info").stdout
    assert f"fastkern {fk.__version__}" in lines
    info = fk.info()
    assert f"(of {', '.join(info.isas)})" in lines
    present = {*info.isas, *(gpu.device.partition(":")[0] for gpu in info.gpus)}
    absent = {"avx2", "avx512", "neon", "cuda", "metal"} - present
    assert set(re.findall(r"^no (\w+) +\w", lines, re.MULTILINE)) == absent


def test_selftest_passes_here_and_fails_on_a_wrong_kernel(monkeypatch, capsys):
    assert main(["selftest"]) == 0
    assert re.search(
        rf"{fk.info().isas[-1]} +\d+ passed, 0 declined, 0 failed", capsys.readouterr().out
    )
    right = fk.argmin
    monkeypatch.setattr(
        fk, "argmin", wraps(right)(lambda *args: right(*args) + (fk.get_config().isa != "scalar"))
    )
    assert main(["selftest"]) == 1
    assert "argmin uint8 (300, 7), axis 0: wrong result" in capsys.readouterr().out
