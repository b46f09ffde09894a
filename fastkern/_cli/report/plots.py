"""The report's plots, as SVG. They need matplotlib."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fastkern._cli.report.contenders import contender
from fastkern._cli.report.schema import Result, contenders_in
from fastkern._cli.report.table import cell, needs_plain_c
from fastkern._cli.report.text import byte_size

_SETTINGS = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastkern",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# In inches. A plot of this width is still legible on a phone, and three fit a desktop's page.
_WIDTH = 4.1


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    """The browser draws the text in its own fonts, so a glyph that matplotlib lacks is no fault."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((width, height))


def _as_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _draw_bars(axes: Any, result: Result) -> None:
    rival = "scalar" if needs_plain_c(result) else result.fastest_peer
    keys = ["simd", "numpy", *([rival] if rival else []), "limit"]
    speeds = [1 / seconds if (seconds := result.seconds(key)) else 0 for key in keys]
    bars = axes.barh(range(len(keys)), speeds, 0.7, color=[contender(key).colour for key in keys])
    cells = [cell(result, key) for key in keys]
    labels = axes.bar_label(bars, [shown.on_one_line for shown in cells], padding=3)
    for label, shown in zip(labels, cells, strict=True):
        if shown.outcome in ("LOSS", "WRONG"):
            label.set(color="#c00000", fontweight="bold")
    axes.set_yticks(range(len(keys)), [_shorten(contender(key).name, 22) for key in keys])
    axes.set(xlim=(0, max(speeds) or 1), ylim=(3.5, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)


def headline(results: list[Result], caption: str = "") -> str:
    """A panel of bars for each result, labelled with the figures of the summary's table."""
    columns = min(2, len(results))
    rows, panel_height, caption_height = math.ceil(len(results) / columns), 1.1, 0.4 * bool(caption)
    width, height = columns * _WIDTH, rows * panel_height + caption_height
    with _figure(width, height) as figure:
        for index, result in enumerate(results):
            left, top = index % columns * _WIDTH, height - index // columns * panel_height
            title = _shorten(result.label, 50)
            figure.text((left + 0.05) / width, (top - 0.2) / height, title, fontweight="bold")
            place = ((left + 1.5) / width, (top - 1) / height, 1.1 / width, 0.72 / height)
            _draw_bars(figure.add_axes(place), result)
        figure.text(0.05 / width, 0.08 / height, caption, color="#555555")
        return _as_svg(figure)


def crossover(points: list[tuple[int, float]]) -> float | None:
    """The size from which a speed-up stays above 1, interpolated between logarithms."""
    for (small, below), (large, above) in reversed(list(pairwise(points))):
        if above < 1:
            return None
        if below < 1:
            return float(small * (large / small) ** (math.log(below) / math.log(below / above)))
    return None


def _line_plot(
    lines: dict[str, list[tuple[int, float]]], quantity: str, annotate: Callable[[Any], object] = id
) -> str:
    """Logarithmic axes of `quantity` against size, with the legend below them."""
    lines = {key: points for key, points in lines.items() if points}
    legend_height = 0.17 * math.ceil(len(lines) / 2) + 0.1
    height = 2.9 + legend_height
    with _figure(_WIDTH, height) as figure:
        axes: Any = figure.add_axes((0.16, (legend_height + 0.45) / height, 0.8, 2.35 / height))
        axes.set_xscale("log", base=2)
        axes.set(yscale="log", xlabel="size of the input", ylabel=quantity)
        for key, points in lines.items():
            name, colour, line = contender(key)
            label = _shorten(name, 28)
            axes.plot(*zip(*points, strict=True), line, color=colour, label=label, markersize=3.5)
        annotate(axes)
        low, high = axes.get_ylim()
        axes.xaxis.set_major_locator(LogLocator(2, numticks=6))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: byte_size(size)))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        figure.legend(
            axes.lines[: len(lines)],
            [line.get_label() for line in axes.lines[: len(lines)]],
            loc="lower left",
            ncols=2,
            frameon=False,
            fontsize=7.5,
            columnspacing=1,
        )
        return _as_svg(figure)


def speed_by_size(results: list[Result]) -> str:
    lines = {
        key: [(r.bytes, r.bytes / seconds / 1e9) for r in results if (seconds := r.seconds(key))]
        for key in contenders_in(results)
        if key != "auto"
    }
    return _line_plot(lines, "speed, in GB/s of input")


def gpu_speedup(results: list[Result]) -> str:
    lines = {
        key: [(r.bytes, speedup) for r in results if (speedup := r.speedup(key, r.best_cpu_path))]
        for key in ("gpu", "resident")
    }

    def mark_crossovers(axes: Any) -> None:
        axes.axhline(1, color="black", linewidth=0.8)
        for key, points in lines.items():
            if size := crossover(points):
                colour = contender(key).colour
                axes.axvline(size, color=colour, linestyle=":")
                style = {"color": colour, "rotation": 90, "ha": "left", "va": "bottom"}
                text = f"wins from {byte_size(size)}"
                axes.text(1.1 * size, 0.02, text, transform=axes.get_xaxis_transform(), **style)

    return _line_plot(lines, "speed-up over the best CPU path", mark_crossovers)
