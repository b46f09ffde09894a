"""The report as Markdown, and as one self-contained HTML page."""

import base64
import re
from html import escape

from fastkern.report.run import Run
from fastkern.report.table import cells, has_gpu, notes

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #ddd }
th, td { text-align: right; white-space: nowrap }
.machine th, .machine td { text-align: left; white-space: normal }
div { overflow-x: auto }
img { max-width: 100% }
"""


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#!&~])", r"\\\1", text)


def _table_line(texts: list[str]) -> str:
    return f"| {' | '.join(map(_plain, texts))} |"


def to_markdown(run: Run) -> str:
    lines = ["# fastkern report", ""]
    lines += [f"- {_plain(name)}: {_plain(value)}" for name, value in run.machine.items()]
    lines += [line for note in notes(run) for line in ("", _plain(note))]
    for operation, results in run.by_operation().items():
        rows = [cells(result, has_gpu(run)) for result in results]
        lines += [
            "",
            f"## {_plain(operation)}",
            "",
            _table_line(list(rows[0])),
            "|--:" * len(rows[0]) + "|",
        ]
        lines += [_table_line(list(row.values())) for row in rows]
    return "\n".join(lines) + "\n"


def _image(svg: bytes, description: str) -> str:
    """As an image, and not as markup, a plot cannot run whatever its labels may hold."""
    encoded = base64.b64encode(svg).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}">'


def _row(tag: str, texts: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"


def to_html(run: Run) -> str:
    from fastkern.report import plots

    machine = "".join(
        f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>"
        for name, value in run.machine.items()
    )
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>fastkern report</title><style>{_STYLE}</style><h1>fastkern report</h1>",
        f'<table class="machine">{machine}</table>',
        *(f"<p>{escape(note)}</p>" for note in notes(run)),
        _image(plots.overview(run), "Speed-up over NumPy at each operation's largest size"),
    ]
    for operation, results in run.by_operation().items():
        rows = [cells(result, has_gpu(run)) for result in results]
        table = _row("th", list(rows[0])) + "".join(_row("td", list(row.values())) for row in rows)
        parts += [
            f"<h2>{escape(operation)}</h2>",
            _image(plots.by_size(results), f"{operation}: speed against size"),
            f"<div><table>{table}</table></div>",
        ]
    return "\n".join([*parts, "</html>\n"])
