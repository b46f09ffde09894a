"""`fastkern report`."""

import argparse
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

import fastkern as fk
from fastkern.report.cases import operations
from fastkern.report.measure import describe_machine, measure
from fastkern.report.pages import to_html, to_markdown
from fastkern.report.run import Run, from_json, to_json
from fastkern.report.table import has_gpu
from fastkern.report.terminal import print_run


def _to_svg(run: Run) -> str:
    from fastkern.report.plots import overview

    return overview(run).decode()


# JSON comes first, so that no fault in a page can cost the measurements.
_FORMATS: dict[str, tuple[Callable[[Run], str], str]] = {
    "json": (to_json, "save the run, for --from-json"),
    "markdown": (to_markdown, "write the tables"),
    "html": (to_html, "write one page with the tables and plots (needs matplotlib)"),
    "svg": (_to_svg, "write the plot of speed-ups over NumPy (needs matplotlib)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (_, purpose) in _FORMATS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=purpose)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--from-json", type=Path, metavar="FILE", help="show a saved run, and measure nothing"
    )
    source.add_argument(
        "--quick", action="store_true", help="measure only each operation's two smallest sizes"
    )


def _check_targets(targets: dict[str, Path], source: Path | None) -> None:
    """Before anything is measured."""
    if {"html", "svg"} & set(targets) and not importlib.util.find_spec("matplotlib"):
        raise ValueError("plots need matplotlib; install it, or fastkern's `report` extra")
    paths = [path.resolve() for path in (*targets.values(), source) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("the same file is named twice")
    for path in targets.values():
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}")


def report(options: argparse.Namespace) -> bool:
    """Return whether all of fastkern's results were right. Bad arguments are a ValueError."""
    targets = {name: path for name in _FORMATS if (path := getattr(options, name))}
    _check_targets(targets, options.from_json)
    if options.from_json:
        try:
            saved = from_json(options.from_json.read_bytes())
        except ValueError as error:
            raise ValueError(f"cannot read {options.from_json}: {error}") from error
        run = print_run(saved.machine, saved.results, has_gpu(saved))
    else:
        results = (
            measure(operation, shape)
            for operation in operations()
            for shape in operation.shapes[: 2 if options.quick else None]
        )
        run = print_run(describe_machine(), results, bool(fk.info().gpus))
    for name, path in targets.items():
        path.write_text(_FORMATS[name][0](run), encoding="utf-8")
        print(f"Wrote {path}")
    return not any(result.wrong for result in run.results)
