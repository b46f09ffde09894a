"""A run as JSON, in format version 1."""

import json
import reprlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastkern._cli.report.schema import Result, Run, Timing, contenders_in
from fastkern._cli.report.text import printable

FORMAT_VERSION = 1

# Each limit is many times what a real run needs: 70 KiB, 10 operations and 14 contenders.
_MOST_BYTES = 2**20
_MOST_OPERATIONS = 64
_MOST_CONTENDERS = 32
_MOST_CHARACTERS = 2000


def to_json(run: Run) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(run)}, indent=1) + "\n"


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{reprlib.repr(value)[:60]} is no text")
    if len(value) > _MOST_CHARACTERS:
        raise ValueError(f"{reprlib.repr(value)} has more than {_MOST_CHARACTERS} characters")
    return printable(value)


def _number(value: Any, least: float = 1e-15) -> float:
    if type(value) not in (int, float) or not least <= value < 1e18:
        raise ValueError(f"{reprlib.repr(value)[:60]} is no positive number")
    return float(value)


def _timing(stored: dict[str, Any]) -> Timing:
    phases = tuple(_number(seconds, 0) for seconds in stored["phases"])
    if len(phases) not in (0, 3):
        raise ValueError(f"a timing has {len(phases)} phases, and not 3 or none")
    return Timing(
        _number(stored["best"]),
        _number(stored["median"]),
        stored["is_right"] is True,
        _text(stored["route"]),
        phases,
    )


def _result(stored: dict[str, Any]) -> Result:
    timings = {_text(key): _timing(timing) for key, timing in stored["timings"].items()}
    for key in ("numpy", "scalar", "simd", "threads", "auto", "limit"):
        if key not in timings:
            raise KeyError(key)
    operation, size, limit, declined = (
        _text(stored[name]) for name in ("operation", "size", "limit", "declined")
    )
    return Result(operation, size, int(_number(stored["bytes"], 1)), limit, timings, declined)


def _run(stored: dict[str, Any]) -> Run:
    if stored["format_version"] != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {reprlib.repr(stored['format_version'])[:60]}, "
            f"and this fastkern reads {FORMAT_VERSION}"
        )
    machine = {_text(name): _text(value) for name, value in stored["machine"].items()}
    run = Run(machine, list(map(_result, stored["results"])))
    if not run.results:
        raise ValueError("it has no results")
    if len(run.by_operation()) > _MOST_OPERATIONS:
        raise ValueError(f"it has more than {_MOST_OPERATIONS} operations")
    if len(contenders_in(run.results)) > _MOST_CONTENDERS:
        raise ValueError(f"it has more than {_MOST_CONTENDERS} contenders")
    return run


def load(path: Path) -> Run:
    """Read a saved run, or raise a ValueError that says what is wrong with the file."""
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB, the limit for a saved run")
    try:
        return _run(json.loads(content))
    except KeyError as error:
        raise ValueError(f"it is no fastkern report: it lacks {error}") from error
    except (AttributeError, RecursionError, TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"it is no fastkern report: {error}") from error
