"""The report in a terminal, and the progress while it is measured."""

import shutil
import sys
import textwrap
from collections.abc import Generator, Sequence
from itertools import zip_longest

from fastkern._cli.report import notes
from fastkern._cli.report.schema import Run
from fastkern._cli.report.table import Cell, Table, details, summary

# Headings are wrapped to the width of their column's figures, but no narrower than this.
_LEAST_HEADING_WIDTH = 8
# With operations of this width, the summary fits 80 columns, or 100 with a GPU.
_OPERATION_WIDTH = 26


def _width() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def show_progress(labels: Sequence[str]) -> Generator[int, None, None]:
    """Yield each label's index, while standard error says which label is being measured."""
    in_place = sys.stderr.isatty()
    try:
        for index, label in enumerate(labels):
            line = f"Measuring {index + 1} of {len(labels)}: {label}"
            line = f"\r{line[: _width() - 1]:{_width() - 1}}" if in_place else f"{line}\n"
            print(line, end="", file=sys.stderr, flush=True)
            yield index
    finally:
        if in_place:
            print(f"\r{'':{_width() - 1}}\r", end="", file=sys.stderr, flush=True)


def _wrap_heading(cell: Cell, width: int) -> list[str]:
    parts = [*cell.text.replace(", ", ",\n").split("\n"), cell.remark]
    return [line for part in parts for line in textwrap.wrap(part, width, break_long_words=False)]


def _lay_out(table: Table, stacked: bool, gap: str = "  ") -> list[str]:
    """Remarks stand below their figures if `stacked`, and beside them otherwise."""
    heading, *body = table
    rows = [
        [[c.text, c.remark] if stacked else [f"{c.text} {c.remark}".strip()] for c in row]
        for row in body
    ]
    if not stacked:
        for row, cells in zip(rows, body, strict=True):
            row[0] = [cells[0].text]
    widths = [
        max(_LEAST_HEADING_WIDTH, *(len(line) for lines in column for line in lines))
        for column in zip(*rows, strict=True)
    ]
    headings = [_wrap_heading(c, width) for c, width in zip(heading, widths, strict=True)]
    widths = [max([width, *map(len, lines)]) for width, lines in zip(widths, headings, strict=True)]
    rule = [["-" * width] for width in widths]
    return [
        gap.join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for row in (headings, rule, *rows)
        for first, *rest in zip_longest(*row, fillvalue="")
        if first or any(rest)
    ]


def _narrow(operation: Cell) -> Cell:
    """Move the end of a long name down to the line of the size."""
    start, _, end = operation.text.rpartition(", ")
    if not start or len(operation.text) <= _OPERATION_WIDTH:
        return operation
    return Cell(f"{start},", f"{end}, {operation.remark}")


def _summary_lines(run: Run) -> list[str]:
    """One table if the terminal is wide enough. If not, all threads and the GPU get their own."""
    table = summary(run)
    narrowed = [[_narrow(first), *rest] for first, *rest in table]
    for gap in ("  ", " "):
        whole = _lay_out(narrowed, stacked=True, gap=gap)
        if max(map(len, whole)) <= _width():
            return whole
    split = [cell.key for cell in table[0]].index("threads")
    one_thread = _lay_out([row[:split] for row in narrowed], stacked=True)
    return [*one_thread, "", *_lay_out([[row[0], *row[split:]] for row in table], stacked=False)]


def _print_paragraphs(*paragraphs: str) -> None:
    for paragraph in paragraphs:
        print(textwrap.fill(paragraph, min(100, _width())))


def print_summary(run: Run) -> None:
    print(f"fastkern report: {notes.title(run)}", "", *_summary_lines(run), "", sep="\n")
    _print_paragraphs(notes.caption(run), *notes.warnings(run))


def print_details(run: Run) -> None:
    for operation, results in run.by_operation().items():
        print("", operation, *_lay_out(details(results), stacked=True), sep="\n")
    print("", *(f"{name:9} {value}" for name, value in run.machine.items()), "", sep="\n")
    _print_paragraphs(*notes.method(run))
