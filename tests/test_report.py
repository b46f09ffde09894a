import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from processes import python

import fastkern as fk
from fastkern import cli
from fastkern.report import cases, command
from fastkern.report.plots import crossover

# A run with a GPU in version 1 of the format, which later releases have to go on reading.
SAVED = Path(__file__).parent / "compat/report_version_1.json"


def test_quick_run_measures_every_contender_and_renders_again_from_json(plugin, tmp_path):
    saved = tmp_path / "run.json"
    lines = python(
        "-m", "fastkern", "report", "--quick", "--json", saved, FASTKERN_GPU_LIBRARY=plugin
    ).stdout
    run = json.loads(saved.read_text())
    assert run["format_version"] == 1
    assert "Test GPU" in run["machine"]["gpu"]
    assert len(run["results"]) == 20
    for result in run["results"]:
        timings = result["timings"]
        assert all(timing["is_right"] for timing in timings.values())
        assert [timings[name]["route"].split(",")[0] for name in ("scalar", "simd", "gpu")] == [
            "scalar",
            fk.info().isa,
            "cuda",
        ]
        assert min(timings["gpu"]["phases"]) > 0
    assert lines.startswith(python("-m", "fastkern", "report", "--from-json", saved).stdout)


@pytest.mark.slow
def test_whole_report_has_the_large_cases_and_says_when_there_is_no_gpu():
    lines = python("-m", "fastkern", "report", FASTKERN_GPU_LIBRARY="/no/such/library").stdout
    assert re.search(r"fwht, one float32 vector\n(.*\n)+? +2\^24 .* ms", lines)
    assert re.search(r"max with index, axis 0, int64\n(.*\n){4} +4096x4096 .* ms", lines)
    assert "No GPU took part" in lines


def test_wrong_result_is_shown_and_fails_the_command(monkeypatch, capsys):
    planted = replace(
        next(cases.operations()), shapes=[(8,)], fastkern=lambda x, out: fk.ifwht(x, out=out)
    )
    monkeypatch.setattr(command, "operations", lambda: [planted])
    assert cli.main(["report"]) == 1
    assert "WRONG result from simd" in capsys.readouterr().out


def test_saved_text_stays_text_in_every_format(tmp_path, capsys):
    hostile = "<script>alert(1)</script> | [x](y) $\\bad{$ \x1b[2J"
    run = json.loads(SAVED.read_text())
    run["machine"]["cpu"] = run["results"][0]["operation"] = run["results"][0]["size"] = hostile
    (tmp_path / "run.json").write_bytes(
        json.dumps(run, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    )
    targets = [f"--{kind}={tmp_path / kind}" for kind in ("html", "markdown", "svg")]
    assert cli.main(["report", f"--from-json={tmp_path / 'run.json'}", *targets]) == 0
    assert "\x1b" not in capsys.readouterr().out
    page, markdown, plot = ((tmp_path / kind).read_text() for kind in ("html", "markdown", "svg"))
    assert not any("<script>" in text for text in (page, markdown, plot))
    assert r"\<script\>alert(1)\</script\> \| \[x\](y)" in markdown
    assert "The 2^24 transform on the GPU takes" in page
    assert {source[:18] for source in re.findall(r'(?:src|href)="(.*?)"', page)} == {
        "data:image/svg+xml"
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format version 2"),
        ('"machine"', '"engine"', "lacks 'machine'"),
        ('"simd"', '"wide"', "lacks 'simd'"),
        ('"best": ', '"best": -', "no positive number"),
        ('"timings": {', '"timings": 3, "rest": {', "no fastkern report"),
        ("{", "", "no fastkern report"),
    ],
)
def test_damaged_json_is_explained(tmp_path, capsys, old, new, message):
    (tmp_path / "run.json").write_text(SAVED.read_text().replace(old, new))
    assert cli.main(["report", "--from-json", str(tmp_path / "run.json")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        ["--json", "/no/such/folder/run.json"],
        ["--html", "."],
        ["--json", "twice", "--html", "twice"],
    ],
)
def test_bad_targets_are_refused_before_measuring(capsys, arguments):
    assert cli.main(["report", *arguments]) == 2
    assert capsys.readouterr().out == ""


def test_crossover_is_where_the_gpu_starts_to_win_for_good():
    assert crossover([(1, 2.0), (4, 0.5), (16, 2.0), (64, 3.0)]) == pytest.approx(8)
    assert crossover([(1, 0.5), (4, 2.0), (16, 0.9)]) is None
    assert crossover([(1, 2.0), (4, 3.0)]) is None
