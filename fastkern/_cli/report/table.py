"""The report's tables, as plain text. Every format and every plot takes its figures from here."""

from dataclasses import dataclass, replace

from fastkern._cli.report.contenders import FASTKERN, contender, is_peer
from fastkern._cli.report.schema import Result, Run, contenders_in
from fastkern._cli.report.text import byte_size, duration, outcome, verdict

_PHASES = ("GPU upload", "GPU kernel", "GPU download")
# Each of these limits is compared with the contender that has the same resources.
_LIMITED = {"limit": "simd", "threads limit": "threads", "gpu limit": "resident"}


@dataclass(frozen=True)
class Cell:
    """`remark` stands below or beside `text`. `key` is the contender that `text` names, if any,
    and `outcome` is "win", "tie", "LOSS", "WRONG" or empty."""

    text: str
    remark: str = ""
    outcome: str = ""
    key: str | None = None

    @property
    def on_one_line(self) -> str:
        return f"{self.text} ({self.remark})" if self.remark else self.text


# The first row has the column headings, and the first cell of each other row is its heading.
Table = list[list[Cell]]


def _heading(key: str) -> Cell:
    return Cell(contender(key).name, key=key)


def cell(result: Result, key: str) -> Cell:
    """A contender's time, and how fastkern compares with it."""
    if key in result.timings and not result.timings[key].is_right:
        return Cell("WRONG", outcome="WRONG") if key in FASTKERN else Cell("differs")
    seconds = result.seconds(key)
    if seconds is None:
        return Cell("-")
    text = duration(seconds) + "*" * (key == "numpy" and result.is_transform)
    if key == "auto":
        return Cell(text, result.timings[key].route.partition(",")[0])
    if key in _LIMITED:
        share = result.speedup(_LIMITED[key], over=key)
        return Cell(text, f"at {share:.0%}" if share else "")
    if key in ("simd", "threads"):
        return Cell(text)
    if key in ("gpu", "resident"):
        speedup = result.speedup(key, over=result.best_cpu_path)
    else:
        speedup = result.speedup("simd", over=key)
    return Cell(text, verdict(speedup), outcome(speedup) if speedup else "")


def needs_plain_c(result: Result) -> bool:
    """NumPy's time for a transform is that of a Python loop, which alone would flatter fastkern.
    Where no peer ran, the plain C kernel stands beside it."""
    return result.is_transform and result.fastest_peer is None


def _peer_cell(result: Result) -> Cell:
    key = result.fastest_peer
    if key is None:
        return Cell("-")
    plain = cell(result, key)
    return replace(plain, text=f"{contender(key).name} {plain.text}", key=key)


def summary(run: Run) -> Table:
    """Each operation at its largest size. The contenders on one thread come first."""
    results = run.largest
    ran = contenders_in(results)

    def column(key: str) -> list[Cell]:
        return [_heading(key), *(cell(result, key) for result in results)]

    columns = [[Cell("operation"), *(Cell(r.operation, r.size) for r in results)]]
    columns += [column("simd"), column("numpy")]
    if any(map(is_peer, ran)):
        columns.append([Cell("fastest peer"), *map(_peer_cell, results)])
    if any(map(needs_plain_c, results)):
        columns.append(column("scalar"))
    columns += [column(key) for key in ("limit", "threads", "gpu", "resident") if key in ran]
    return [list(row) for row in zip(*columns, strict=True)]


def _phase_cell(result: Result, phase: int) -> Cell:
    phases = result.timings["gpu"].phases if result.seconds("gpu") else ()
    return Cell(duration(phases[phase]) if phases else "-")


def details(results: list[Result]) -> Table:
    """Every contender of one operation, at every size."""
    keys = contenders_in(results)
    rows = [[Cell("size"), *(Cell(r.size, byte_size(r.bytes)) for r in results)]]
    rows += [
        [_heading(key), *(cell(result, key) for result in results)]
        for key in keys
        if key != "threads limit" or not all(result.has_partial_read for result in results)
    ]
    if "gpu" in keys:
        rows += [
            [Cell(name), *(_phase_cell(result, phase) for result in results)]
            for phase, name in enumerate(_PHASES)
        ]
    spreads = (max(timing.spread for timing in result.timings.values()) for result in results)
    return [*rows, [Cell("spread"), *(Cell(f"{spread:.0%}") for spread in spreads)]]
