"""The files that `fastkern report` reads and writes."""

import json
import os
import re

import pytest
from markdown_it import MarkdownIt
from support.interpreters import python
from support.reports import CPU_RUN, GPU_RUN, plot_texts, render, result, save

from fastkern._cli.main import main

HOSTILE = [
    "- item",
    "+ item",
    "1. item",
    "2) item",
    "3.",
    "    code",
    "> quote",
    "# title",
    "===",
    "<script>alert(1)</script> | [x](y) $\\bad{$ \x1b[2J",
    "*a* _b_ `c` ~~d~~ &amp; ![e](f)",
]


@pytest.mark.parametrize("text", HOSTILE)
def test_saved_text_stays_text_in_markdown(tmp_path, text):
    def structure(name):
        entry = result(name, name, **{name: 1e-3}) | {"declined": name}
        entry["timings"][name]["is_right"] = False
        source = render(
            save(tmp_path, entry, machine={"cpu": name, name: name}), tmp_path, "markdown"
        )
        tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(source)
        parts = [part for token in tokens for part in token.children or []]
        return [token.type for token in tokens], parts

    blocks, parts = structure(text)
    assert blocks == structure("harmless")[0]
    assert {part.type for part in parts} == {"text"}
    assert text.replace("\x1b", " ").strip() in [part.content for part in parts]


def test_saved_text_stays_text_in_the_terminal_the_page_and_the_plot(tmp_path, capsys):
    text = HOSTILE[-2]
    saved = save(tmp_path, result(text, text, **{text: 1e-3}), machine={"cpu": text})
    page, plot = (render(saved, tmp_path, kind) for kind in ("html", "svg"))
    assert "\x1b" not in capsys.readouterr().out
    assert "<script>" not in page + plot
    assert "&lt;script&gt;alert(1)" in page
    assert any(each.startswith("&lt;script&gt;alert(1)") for each in plot_texts(plot))


@pytest.mark.parametrize(
    "arguments",
    [
        ["--from-json", "missing\x1b[2J"],
        ["--json", "missing/\x1b[2J"],
        ["--from-json", str(GPU_RUN), "--json", "written\x1b[2J"],
    ],
)
def test_file_name_cannot_control_the_terminal(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    main(["report", *arguments])
    shown = "".join(capsys.readouterr())
    assert "[2J" in shown
    assert "\x1b" not in shown


def test_text_that_the_terminal_cannot_encode_still_reaches_the_files(tmp_path):
    saved, page = save(tmp_path, result("転置 é"), machine={"cpu": "Xeon®"}), tmp_path / "é.html"
    done = python(
        "-m", "fastkern", "report", "--from-json", saved, "--html", page, PYTHONIOENCODING="ascii"
    )
    assert "Xeon\\xae" in done.stdout
    assert done.stderr == ""
    assert "転置 é" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_run_saved_by_a_windows_editor_reads_like_a_clean_one(tmp_path, encoding):
    (tmp_path / "run.json").write_bytes(GPU_RUN.read_text().replace("\n", "\r\n").encode(encoding))
    assert render(tmp_path / "run.json", tmp_path, "json") == GPU_RUN.read_text()


@pytest.mark.parametrize("saved", [CPU_RUN, GPU_RUN], ids=["cpu", "gpu"])
def test_released_run_is_saved_again_whole(saved, tmp_path):
    assert json.loads(render(saved, tmp_path, "json")) == json.loads(saved.read_text())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format version 2"),
        ('"format_version": 1', f'"format_version": {[[0] * 99] * 99}', "format version"),
        ('"machine"', '"engine"', "lacks 'machine'"),
        ('"simd"', '"wide"', "lacks 'simd'"),
        ('"best": ', '"best": -', "no positive number"),
        ('"best": ', f'"best": "{"9" * 9999}", "rest": ', "no positive number"),
        ('"size": ', f'"size": {[0] * 99999}, "rest": ', "is no text"),
        ('"size": ', f'"size": "{"x" * 9999}", "rest": ', "more than 2000 characters"),
        ('"phases": []', '"phases": [1]', "1 phases"),
        ('"timings": {', '"timings": 3, "rest": {', "no fastkern report"),
        ("{", "", "no fastkern report"),
    ],
    ids=lambda text: text[:20],
)
def test_damaged_json_is_explained_in_a_short_message(tmp_path, capsys, old, new, message):
    (tmp_path / "run.json").write_text(GPU_RUN.read_text().replace(old, new))
    assert main(["report", "--from-json", str(tmp_path / "run.json")]) == 2
    error = capsys.readouterr().err.replace(str(tmp_path), "")
    assert message in error
    assert len(error) < 200


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([result(f"operation {i}") for i in range(65)], "more than 64 operations"),
        ([result(**{f"peer {i}": 1 for i in range(27)})], "more than 32 contenders"),
        ([], "no results"),
    ],
)
def test_run_past_a_limit_is_refused(tmp_path, capsys, results, message):
    assert main(["report", f"--from-json={save(tmp_path, *results)}"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.linux
def test_endless_file_is_refused_at_the_size_limit(capsys):
    assert main(["report", "--from-json=/dev/zero"]) == 2
    assert "larger than 1 MiB" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        ["--json", "/no/such/folder/run.json"],
        ["--html", "."],
        ["--json", "twice", "--html", "twice"],
    ],
)
def test_bad_targets_are_refused_before_measuring(capsys, arguments):
    assert main(["report", *arguments]) == 2
    shown = capsys.readouterr()
    assert shown.out == ""
    assert re.fullmatch(
        "fastkern: (cannot write .*|twice and twice are the same file)\n", shown.err
    )


@pytest.mark.parametrize("link", [os.link, pytest.param(os.symlink, marks=pytest.mark.posix)])
def test_output_that_is_a_link_to_the_input_is_refused(tmp_path, capsys, link):
    saved = save(tmp_path, result())
    before = saved.read_bytes()
    link(saved, tmp_path / "link")
    assert main(["report", f"--from-json={saved}", f"--markdown={tmp_path / 'link'}"]) == 2
    assert "are the same file" in capsys.readouterr().err
    assert saved.read_bytes() == before


@pytest.mark.linux
@pytest.mark.parametrize("kind", ["json", "markdown"])
def test_failed_write_leaves_the_old_file_and_still_shows_the_summary(tmp_path, kind):
    old = tmp_path / "old"
    old.write_text("the earlier run")
    script = (
        "import resource, signal, sys; from fastkern._cli.main import main\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "assert main(sys.argv[1:]) == 2"
    )
    done = python("-B", "-c", script, "report", f"--from-json={GPU_RUN}", f"--{kind}={old}")
    assert done.stderr == f"fastkern: cannot write {old}: File too large\n"
    assert "NVIDIA H200" in done.stdout
    assert old.read_text() == "the earlier run"
    assert list(tmp_path.iterdir()) == [old]


@pytest.mark.linux
def test_output_keeps_its_link_and_its_permissions_and_may_be_a_pipe(tmp_path):
    private = tmp_path / "private"
    private.touch(0o600)
    (tmp_path / "json").symlink_to(private)
    assert render(GPU_RUN, tmp_path, "json") == private.read_text() == GPU_RUN.read_text()
    assert private.stat().st_mode & 0o777 == 0o600
    done = python("-m", "fastkern", "report", f"--from-json={GPU_RUN}", "--json=/dev/stdout")
    assert done.stdout.startswith(GPU_RUN.read_text())
