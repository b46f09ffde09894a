"""Saved runs for the report's tests, and ways to show them."""

import json
import re
from pathlib import Path

from fastkern._cli.main import main

COMPAT = Path(__file__).parents[1] / "compat"
GPU_RUN, CPU_RUN = COMPAT / "report_version_1.json", COMPAT / "report_version_1_cpu.json"


def result(operation="transpose, float32", size="4x4", size_bytes=64, **seconds):
    """A result whose contenders took these times, and otherwise a millisecond."""
    times = dict.fromkeys(["numpy", "scalar", "simd", "threads", "auto", "limit"], 1e-3) | seconds
    timings = {
        key: {"best": best, "median": best, "is_right": True, "route": "avx2", "phases": []}
        for key, best in times.items()
    }
    fields = {"operation": operation, "size": size, "bytes": size_bytes, "limit": "copy"}
    return fields | {"timings": timings, "declined": ""}


def save(folder, *results, machine=None):
    run = {"format_version": 1, "machine": machine or {"cpu": "Test CPU"}, "results": results}
    (folder / "run.json").write_text(json.dumps(run))
    return folder / "run.json"


def whole_gpu_run(folder):
    """Every operation of the saved CPU run, with the contenders of the saved GPU run."""
    gpu_run, results = json.loads(GPU_RUN.read_text()), json.loads(CPU_RUN.read_text())["results"]
    for index, each in enumerate(results):
        each["timings"] = gpu_run["results"][index % 2]["timings"]
    return save(folder, *results, machine=gpu_run["machine"])


def render(saved, folder, kind):
    """The text of one of the report's files."""
    assert main(["report", f"--from-json={saved}", f"--{kind}={folder / kind}"]) in (0, 1)
    return (folder / kind).read_text(encoding="utf-8")


def summary_rows(saved, folder):
    """The summary's cells, by column heading."""
    lines = render(saved, folder, "markdown").split("\n\n")[2].replace("\\", "").splitlines()
    headings, _, *rows = (line.strip("| ").split(" | ") for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def plot_texts(svg):
    return re.findall(r">([^<>]+)</text>", svg)
