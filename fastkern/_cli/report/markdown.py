"""The report as Markdown."""

import re

from fastkern._cli.report import notes
from fastkern._cli.report.schema import Run
from fastkern._cli.report.table import Cell, Table, details, summary

_INLINE_MARKUP = r"[\\`*_\[\]<>|#!&~$@]"
_LIST_OR_RULE = r"^[-+=]"
_AUTOMATIC_LINK = r":(?=//)|(?<=[wW]{3})\."
_MARKUP = re.compile("|".join([_INLINE_MARKUP, _LIST_OR_RULE, _AUTOMATIC_LINK]))
_NUMBERED_LIST = re.compile(r"^(\d+)(?=[.)](?: |$))")


def _escape(text: str) -> str:
    return _NUMBERED_LIST.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", text.strip()))


def _cell(cell: Cell) -> str:
    return "-" if cell.text == "-" else _escape(cell.on_one_line)


def _table(table: Table) -> str:
    heading, *body = (f"| {' | '.join(map(_cell, row))} |" for row in table)
    return "\n".join([heading, "|---" + "|--:" * (len(table[0]) - 1) + "|", *body])


def to_markdown(run: Run) -> str:
    blocks = ["# fastkern report", _escape(notes.title(run)), _table(summary(run))]
    blocks += map(_escape, [notes.caption(run), *notes.warnings(run)])
    for operation, results in run.by_operation().items():
        blocks += [f"## {_escape(operation)}", _table(details(results))]
    machine = (f"- {_escape(name)}: {_escape(value)}" for name, value in run.machine.items())
    blocks += ["## Machine and method", "\n".join(machine), *map(_escape, notes.method(run))]
    return "\n\n".join(blocks) + "\n"
