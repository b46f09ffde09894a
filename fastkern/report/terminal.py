"""Prints the report, a row at a time as it is measured."""

import textwrap
from collections.abc import Iterable

from fastkern.report.run import Result, Run
from fastkern.report.table import cells, notes

_WIDTHS = {"size": 12, "peer": 16, "auto": 15, "up/kernel/down ms": 18, "vs CPU": 7, "spread": 7}


def _line(row: dict[str, str]) -> str:
    return "".join(f" {text:>{_WIDTHS.get(column, 8)}}" for column, text in row.items())


def print_run(machine: dict[str, str], results: Iterable[Result], with_gpu: bool) -> Run:
    run = Run(machine, [])
    print(*(f"{name:10}{value}" for name, value in machine.items()), sep="\n", flush=True)
    for result in results:
        row = cells(result, with_gpu)
        if not run.results or run.results[-1].operation != result.operation:
            print(f"\n{result.operation}\n{_line({column: column for column in row})}")
        print(_line(row), flush=True)
        run.results.append(result)
    print("", *(textwrap.fill(note, 100) for note in notes(run)), sep="\n")
    return run
