"""`fastkern report`."""

import argparse
import importlib.util
import sys
from collections.abc import Callable
from contextlib import closing
from itertools import combinations
from pathlib import Path

from fastkern._cli.files import can_write, write_atomically
from fastkern._cli.report import notes, saved, terminal
from fastkern._cli.report.cases import operations, size_label
from fastkern._cli.report.markdown import to_markdown
from fastkern._cli.report.measure import describe_machine, measure
from fastkern._cli.report.schema import Run
from fastkern._cli.report.text import printable


def _to_html(run: Run) -> str:
    from fastkern._cli.report.html_page import to_html

    return to_html(run)


def _to_svg(run: Run) -> str:
    from fastkern._cli.report.plots import headline

    return headline(run.largest, notes.plot_caption(run))


# JSON comes first, so that no fault in a page can cost the measurements.
_FORMATS: dict[str, tuple[Callable[[Run], str], str]] = {
    "json": (saved.to_json, "save the run, for --from-json"),
    "markdown": (to_markdown, "write the tables"),
    "html": (_to_html, "write one page with the tables and plots (needs matplotlib)"),
    "svg": (_to_svg, "write the summary's plot (needs matplotlib)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (_, purpose) in _FORMATS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=purpose)
    parser.add_argument(
        "--details",
        action="store_true",
        help="print every size and contender after the summary, as when the output is redirected",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--from-json", type=Path, metavar="FILE", help="show a saved run, and measure nothing"
    )
    source.add_argument(
        "--quick", action="store_true", help="measure only each operation's two smallest sizes"
    )


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _check_targets(targets: dict[str, Path], source: Path | None) -> None:
    """Refuse what could not be written, before anything is measured."""
    if {"html", "svg"} & set(targets) and not importlib.util.find_spec("matplotlib"):
        raise ValueError("plots need matplotlib; install it, or fastkern's `report` extra")
    for first, second in combinations(filter(None, [source, *targets.values()]), 2):
        if _is_same_file(first, second):
            raise ValueError(f"{first} and {second} are the same file")
    for path in targets.values():
        if not can_write(path):
            raise ValueError(f"cannot write {path}")


def _measure(quick: bool) -> Run:
    cases = [
        (each, shape) for each in operations() for shape in each.shapes[: 2 if quick else None]
    ]
    labels = [f"{operation.name}, {size_label(shape)}" for operation, shape in cases]
    with closing(terminal.show_progress(labels)) as indices:
        results = [measure(*cases[index]) for index in indices]
    return Run(describe_machine(), results)


def _load(path: Path) -> Run:
    try:
        return saved.load(path)
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def _write(run: Run, targets: dict[str, Path]) -> None:
    for name, path in targets.items():
        try:
            write_atomically(path, _FORMATS[name][0](run))
        except OSError as error:
            raise ValueError(f"cannot write {path}: {error.strerror}") from error


def report(options: argparse.Namespace) -> bool:
    """Return whether all of fastkern's results were right. Bad arguments are a ValueError."""
    targets = {name: path for name in _FORMATS if (path := getattr(options, name))}
    _check_targets(targets, options.from_json)
    run = _load(options.from_json) if options.from_json else _measure(options.quick)
    try:
        _write(run, targets)  # first, so that a closed pipe cannot cost the files
    finally:
        terminal.print_summary(run)
    # In a terminal, the details would push the summary off the screen.
    if options.details or not sys.stdout.isatty():
        terminal.print_details(run)
    elif not targets:
        print("For every size and contender, add --details or --html FILE.")
    for path in targets.values():
        print(printable(f"Wrote {path}"))
    return not any(result.wrong for result in run.results)
