"""The report's plots, as SVG. They need matplotlib."""

import io
import math
from itertools import pairwise
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from fastkern.report.run import Result, Run

_SETTINGS: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastkern",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_BLUE, _NAVY, _ORANGE, _RED = "#56b4e9", "#0060a0", "#e69f00", "#c04000"
_LINES = {
    "numpy": ("NumPy", "#888888", "o-"),
    "scalar": ("scalar", "#b0d8f0", "o-"),
    "simd": ("SIMD, one thread", _BLUE, "o-"),
    "threads": ("SIMD, all threads", _NAVY, "o-"),
    "gpu": ("GPU with transfers", _ORANGE, "s-"),
    "resident": ("GPU, data resident", _RED, "s-"),
    "limit": ("limit, one thread", _BLUE, "--"),
    "threads limit": ("limit, all threads", _NAVY, "--"),
    "gpu limit": ("limit, GPU", _RED, "--"),
}
_PEER_COLOURS = ("#009e73", "#cc79a7")


def _size_text(size: float, _: object = None) -> str:
    step = min(3, max(0, int(math.log2(size)) // 10))
    return f"{size / 1024**step:.3g} {('B', 'KiB', 'MiB', 'GiB')[step]}"


def _as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _label_plainly(axis: Any, formatter: Any = lambda value, _: f"{value:g}") -> None:
    axis.set_major_formatter(FuncFormatter(formatter))
    axis.set_minor_formatter(NullFormatter())


def _set_up(axes: Any, label: str) -> None:
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", xlabel="size of the input", ylabel=label)
    _label_plainly(axes.xaxis, _size_text)
    _label_plainly(axes.yaxis)
    axes.grid(alpha=0.25)


def crossover(points: list[tuple[int, float]]) -> float | None:
    """The size from which a speed-up stays above 1, interpolated between logarithms."""
    for (small, below), (large, above) in reversed(list(pairwise(points))):
        if above < 1:
            return None
        if below < 1:
            return float(small * (large / small) ** (math.log(below) / math.log(below / above)))
    return None


def _plot_speeds(axes: Any, results: list[Result]) -> None:
    peers = sorted({name for result in results for name in result.peers})
    lines = {name: (name, _PEER_COLOURS[i % 2], "^-") for i, name in enumerate(peers)} | _LINES
    for name, (label, colour, style) in lines.items():
        points = [
            (r.bytes, r.bytes / r.timings[name].best / 1e9)
            for r in results
            if name in r.timings and r.timings[name].is_right
        ]
        if points:
            axes.plot(*zip(*points, strict=True), style, color=colour, label=label, markersize=3)
    _set_up(axes, f"GB/s of input (the limit is a {results[0].limit})")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _plot_gpu_gain(axes: Any, results: list[Result]) -> None:
    for name in ("gpu", "resident"):
        points = [
            (r.bytes, r.best_cpu / r.timings[name].best) for r in results if name in r.timings
        ]
        if not points:
            continue
        label, colour, style = _LINES[name]
        size = crossover(points)
        verdict = (
            f"wins from {_size_text(size)}"
            if size
            else "wins throughout"
            if points[-1][1] >= 1
            else "no crossover"
        )
        axes.plot(
            *zip(*points, strict=True),
            style,
            color=colour,
            label=f"{label}: {verdict}",
            markersize=3,
        )
        if size:
            axes.axvline(size, color=colour, linestyle=":")
    axes.axhline(1, color="black", linewidth=0.8)
    _set_up(axes, "speed-up over the best CPU path")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)


def by_size(results: list[Result]) -> bytes:
    with_gpu = any("gpu" in result.timings for result in results)
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure((11 if with_gpu else 7, 3.6), layout="constrained")
        _plot_speeds(figure.add_subplot(1, 1 + with_gpu, 1), results)
        if with_gpu:
            _plot_gpu_gain(figure.add_subplot(1, 2, 2), results)
        return _as_svg(figure)


def overview(run: Run) -> bytes:
    largest = [results[-1] for results in run.by_operation().values()]
    names = [
        name for name in ("simd", "threads", "resident") if all(name in r.timings for r in largest)
    ]
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure((8, 1 + 0.15 * len(largest) * len(names)), layout="constrained")
        axes = figure.add_subplot()
        for i, name in enumerate(names):
            gains = [r.timings["numpy"].best / r.timings[name].best for r in largest]
            places = [row + (i + 0.5) * 0.8 / len(names) - 0.4 for row in range(len(largest))]
            bars = axes.barh(
                places,
                [gain - 1 for gain in gains],
                0.8 / len(names),
                left=1,
                color=_LINES[name][1],
                label=_LINES[name][0],
            )
            axes.bar_label(
                bars, [f"{gain:.{int(gain < 10)}f}x" for gain in gains], padding=2, fontsize=7
            )
        axes.set_yticks(range(len(largest)), [f"{r.operation}, {r.size}" for r in largest])
        axes.set(xscale="log", xlabel="speed-up over NumPy")
        axes.invert_yaxis()
        _label_plainly(axes.xaxis)
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
        return _as_svg(figure)
