"""What `fastkern report` measures."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from support.interpreters import python

import fastkern as fk
from fastkern._cli.main import main
from fastkern._cli.report import cases, command, limits, measure


@pytest.mark.slow
def test_quick_run_measures_every_contender_and_renders_again_from_json(plugin, tmp_path):
    saved = tmp_path / "run.json"
    done = python(
        "-m", "fastkern", "report", "--quick", "--json", saved, FASTKERN_GPU_LIBRARY=plugin
    )
    run = json.loads(saved.read_text())
    assert run["format_version"] == 1
    assert "Test GPU" in run["machine"]["gpu"]
    assert len(run["results"]) == 32
    for result in run["results"]:
        timings = result["timings"]
        assert all(timing["is_right"] for timing in timings.values())
        backends = [timings[key]["route"].split(",")[0] for key in ("scalar", "simd", "gpu")]
        assert backends == ["scalar", fk.info().isa, "cuda"]
        assert timings["threads limit"]["route"].startswith(fk.info().isa)
        assert min(timings["gpu"]["phases"]) > 0
    assert "Measuring 28 of 32: CHW to HWC, uint8, 3x1080x1920\n" in done.stderr
    assert "could skip bytes" not in done.stdout
    again = python("-m", "fastkern", "report", "--from-json", saved).stdout
    assert done.stdout == f"{again}Wrote {saved}\n"


@pytest.mark.slow
def test_whole_report_has_the_large_cases_and_says_why_there_is_no_gpu():
    shown = python("-m", "fastkern", "report", FASTKERN_GPU_LIBRARY="/no/such/library").stdout
    summary = shown.partition("Each operation")[0]
    assert (summary.count("2^24"), summary.count("4096x4096")) == (3, 5)
    assert "\ngpu       none (" in shown


def test_wrong_result_is_shown_and_fails_the_command(monkeypatch, capsys):
    planted = replace(
        next(cases.operations()), shapes=[(8,)], fastkern=lambda x, out: fk.ifwht(x, out=out)
    )
    monkeypatch.setattr(command, "operations", lambda: [planted])
    assert main(["report"]) == 1
    assert "WRONG result from fastkern, 1 thread" in capsys.readouterr().out


def changed_bytes(words):
    """Copies of the words with one byte raised: the first 64, the last 64, and some between."""
    for position in [*range(64), *range(64, words.nbytes, 1021), *range(-64, 0)]:
        changed = words.copy()
        changed.view(np.uint8)[position] = 200
        yield changed


@pytest.mark.parametrize("kind", limits.BY_KIND)
def test_result_of_each_limit_depends_on_every_byte(backend, kind):
    words, limit = limits.make_words(100_000), limits.BY_KIND[kind]
    assert words.nbytes == 100_000
    plain = limit(np, words, np.zeros_like(words))
    for changed in changed_bytes(words):
        want = limit(np, changed, np.zeros_like(words))
        assert not np.array_equal(want, plain)
        np.testing.assert_array_equal(limit(backend, changed, np.zeros_like(words)), want)


@pytest.mark.parametrize("operation", list(cases.operations()), ids=lambda each: each.name)
def test_limits_are_timed_on_their_own_words_of_the_arrays_mean_size(operation, monkeypatch):
    seen, limit = set(), limits.BY_KIND[operation.limit]

    def spy(library, words, out):
        seen.add((library.__name__, words.nbytes, int(words.max())))
        return limit(library, words, out)

    monkeypatch.setitem(limits.BY_KIND, operation.limit, spy)
    monkeypatch.setattr(measure, "_SECONDS_PER_CONTENDER", 1e-4)
    without_gpu = replace(fk.info(), gpus=())
    monkeypatch.setattr(fk, "info", lambda: without_gpu)
    size = measure.measure(replace(operation, peers=dict), operation.shapes[0]).bytes
    if operation.out_dtype:
        size = (size + math.prod(operation.shapes[0]) * np.dtype(operation.out_dtype).itemsize) // 2
    assert seen == {("numpy", size, 99), ("fastkern", size, 99)}
