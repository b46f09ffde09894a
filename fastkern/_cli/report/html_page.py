"""The report as one self-contained HTML page. It needs matplotlib."""

import base64
from html import escape
from importlib.resources import files

from fastkern._cli.report import notes, plots
from fastkern._cli.report.contenders import contender
from fastkern._cli.report.schema import Result, Run
from fastkern._cli.report.table import Cell, Table, details, summary


def _data_url(svg: str) -> str:
    """As an image, and not as markup, a plot cannot run whatever its labels may hold."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _image(svg: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="{_data_url(svg)}">'


def _content(cell: Cell) -> str:
    remark = f" <small>{escape(cell.remark)}</small>" if cell.remark else ""
    if cell.key is None:
        return escape(cell.text) + remark
    swatch = f'<span class="swatch" style="background:{contender(cell.key).colour}"></span>'
    return swatch + escape(cell.text) + remark


def _table(table: Table, kind: str) -> str:
    headings, *body = table
    lines = [f'<table class="{kind}"><thead><tr>']
    lines += [f'<th scope="col">{_content(cell).replace(", ", ",<br>")}</th>' for cell in headings]
    lines.append("</tr></thead><tbody>")
    for first, *cells in body:
        lines.append(f'<tr><th scope="row">{_content(first)}</th>')
        lines += [
            f'<td class="{cell.outcome.lower()}" data-heading="{escape(heading.text)}">'
            f"{_content(cell)}</td>"
            for heading, cell in zip(headings[1:], cells, strict=True)
        ]
        lines.append("</tr>")
    return "\n".join([*lines, "</tbody></table>"])


def _summary_section(run: Run) -> list[str]:
    return [
        f"<h1>fastkern report</h1><p>{escape(notes.title(run))}</p>",
        _table(summary(run), "summary"),
        f"<p>{escape(notes.caption(run))}</p>",
        *(f'<p class="warning">{escape(warning)}</p>' for warning in notes.warnings(run)),
        "<h2>Speed on one thread</h2><p>A longer bar is faster.</p>",
        *(_image(plots.headline([r]), f"{r.label}: speed on one thread") for r in run.largest),
    ]


def _operation_section(operation: str, results: list[Result]) -> list[str]:
    parts = [
        f'<h2>{escape(operation)}</h2><section class="operation">',
        _image(plots.speed_by_size(results), f"{operation}: speed against size"),
    ]
    if any(result.seconds("gpu") for result in results):
        description = f"{operation}: the GPU's speed-up over the best CPU path"
        parts.append(_image(plots.gpu_speedup(results), description))
    return [*parts, _table(details(results), "details"), "</section>"]


def to_html(run: Run) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<title>fastkern report</title><link rel="icon" href="data:,">',
        f"<style>{style}</style>",
        *_summary_section(run),
    ]
    for operation, results in run.by_operation().items():
        parts += _operation_section(operation, results)
    parts += [
        "<h2>Machine and method</h2><dl>",
        *(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in run.machine.items()),
        "</dl>",
        *(f"<p>{escape(sentence)}</p>" for sentence in notes.method(run)),
    ]
    return "\n".join([*parts, "</html>\n"])
