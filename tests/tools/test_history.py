"""`asv_bench/history` and `compare`, on a small project whose costs can be planted."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.backends import require_module

ASV_BENCH = Path(__file__).parents[2] / "asv_bench"

PACKAGE = """
import types
OURS, NUMPY, OTHER = {}, {}, {}
def info(): return types.SimpleNamespace(gpus=())
"""
BENCHMARKS = """
import fastkern

class Text(str):
    __repr__ = str.__str__

def track_first(contender):
    return {"fastkern": fastkern.OURS, "NumPy": fastkern.NUMPY, "extra": 1}[contender]
track_first.params = list(map(Text, ["fastkern", "NumPy", "extra"]))
track_first.extra_parameters = ["extra"]

def track_second():
    return fastkern.OTHER

def track_gpu():
    raise AssertionError("a GPU case ran")
track_gpu.needs_gpu = True
"""


def command(folder, *arguments, **variables):
    return subprocess.run(
        [folder / arguments[0], *arguments[1:]],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("name", ["history", "compare"])
def test_help_needs_no_environment(name):
    done = command(ASV_BENCH, name, "--help", PATH=os.defpath)
    assert done.returncode == 0
    assert done.stdout.startswith(f"usage: asv_bench/{name}")


@pytest.mark.parametrize(
    "arguments", [("compare", "mian", "HEAD"), ("history", "mian..HEAD"), ("history", "mian")]
)
def test_mistyped_commit_is_named(arguments):
    done = command(ASV_BENCH, *arguments)
    assert done.returncode == 2
    assert "no commit named 'mian'" in done.stderr


@pytest.fixture
def project(tmp_path):
    """Three commits. The second changes only NumPy's cost, and the third both of fastkern's."""
    require_module("asv")
    folder = tmp_path / "project/asv_bench"
    shutil.copytree(ASV_BENCH, folder, ignore=shutil.ignore_patterns(".asv", "benchmarks"))
    (folder / "benchmarks").mkdir()
    (folder / "benchmarks/__init__.py").write_text(BENCHMARKS)
    install = "import shutil, site; shutil.copy('fastkern.py', site.getsitepackages()[0])"
    changes = {
        "matrix": {},
        "build_command": [],
        "uninstall_command": [],
        "install_command": [f'in-dir={{build_dir}} python -c "{install}"'],
    }
    config = json.loads((folder / "asv.conf.json").read_text()) | changes
    (folder / "asv.conf.json").write_text(json.dumps(config))
    (folder.parent / ".venv").symlink_to(sys.prefix)
    git = ["git", "-C", folder.parent, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
    for costs in [(10, 10, 10), (10, 999, 10), (200, 999, 5000)]:
        (folder.parent / "fastkern.py").write_text(PACKAGE.format(*costs))
        subprocess.run([*git, "add", "fastkern.py"], check=True)
        subprocess.run([*git, "commit", "--quiet", "-m", f"Cost <b>{costs}"], check=True)
    settings = {"ASV_MACHINE": "test", "PATH": os.defpath, "HOME": str(tmp_path)}
    return folder, lambda *arguments: command(folder, *arguments, **settings)


@pytest.mark.slow
def test_history_runs_what_is_missing_and_compare_judges_fastkern_apart_from_it(project):
    folder, run = project

    def history(*options):
        done = run("history", "main", *options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()[0].partition(": ")[2]

    def stored():
        return {path: path.read_bytes() for path in (folder / ".asv/results").rglob("*.json")}

    assert history("--bench", r"first\(fastkern") == "1 of 1 cases to measure"
    assert history() == "2 of 3 cases to measure"
    assert history("--all") == "1 of 4 cases to measure"
    assert history("--all") == "0 of 4 cases to measure"
    site = folder / ".asv/html"
    index = json.loads((site / "index.json").read_text())
    assert index["show_commit_url"] == "commits.html#"
    for commit in index["revision_to_hash"].values():
        assert f'id="{commit}"' in (site / "commits.html").read_text()
    assert "Cost &lt;b&gt;(200" in (site / "commits.html").read_text()

    before = stored()
    unchanged, slower = run("compare", "main~2", "main~1"), run("compare", "main~1", "main")
    assert stored() == before
    assert unchanged.returncode == 0, unchanged.stderr
    assert unchanged.stdout.strip().startswith("PASS")
    assert slower.returncode == 1, slower.stderr
    *_, worst, next_worst, _, verdict = slower.stdout.splitlines()
    assert worst == "| 500.00 | 10 | 5000 | track_second |"
    assert next_worst == "| 20.00 | 10 | 200 | track_first(fastkern) |"
    assert verdict.startswith("FAIL")
    assert "2 of 2 cases got worse" in verdict
