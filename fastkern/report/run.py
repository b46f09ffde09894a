"""A run's results, and their form as JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any

FORMAT_VERSION = 1

# fastkern's own contenders. The others are "numpy", peers by name, and "limit" with its variants.
OURS = ("scalar", "simd", "threads", "gpu", "resident", "auto")
LIMITS = ("limit", "threads limit", "gpu limit")


@dataclass(frozen=True)
class Timing:
    """Seconds per call. `phases` are a GPU's upload, kernel and download, when taken in turn."""

    best: float
    median: float
    is_right: bool
    route: str = ""
    phases: tuple[float, ...] = ()


@dataclass(frozen=True)
class Result:
    """One operation at one size. `limit` is "copy" or "read", and `declined` the GPU's reason."""

    operation: str
    size: str
    bytes: int
    limit: str
    timings: dict[str, Timing]
    declined: str = ""

    @property
    def peers(self) -> dict[str, Timing]:
        return {
            name: timing
            for name, timing in self.timings.items()
            if name not in ("numpy", *OURS, *LIMITS)
        }

    @property
    def best_cpu(self) -> float:
        return min(self.timings[name].best for name in ("scalar", "simd", "threads"))

    @property
    def wrong(self) -> list[str]:
        return [name for name in OURS if name in self.timings and not self.timings[name].is_right]


@dataclass(frozen=True)
class Run:
    machine: dict[str, str]
    results: list[Result]

    def by_operation(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.operation, []).append(result)
        return groups


def to_json(run: Run) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(run)}, indent=1) + "\n"


def _text(value: Any) -> str:
    """Nothing that a terminal would obey."""
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is no text")
    return "".join(letter if letter.isprintable() else " " for letter in value)


def _number(value: Any, least: float = 1e-15) -> float:
    if type(value) not in (int, float) or not least <= value < 1e18:
        raise ValueError(f"{value!r} is no positive number")
    return float(value)


def _timing(stored: dict[str, Any]) -> Timing:
    phases = tuple(_number(seconds, 0) for seconds in stored["phases"])
    return Timing(
        _number(stored["best"]),
        _number(stored["median"]),
        stored["is_right"] is True,
        _text(stored["route"]),
        phases,
    )


def _result(stored: dict[str, Any]) -> Result:
    timings = {_text(name): _timing(timing) for name, timing in stored["timings"].items()}
    for name in ("numpy", "scalar", "simd", "threads", "auto", "limit"):
        if name not in timings:
            raise KeyError(name)
    operation, size, limit, declined = (
        _text(stored[name]) for name in ("operation", "size", "limit", "declined")
    )
    return Result(operation, size, int(_number(stored["bytes"], 1)), limit, timings, declined)


def from_json(content: bytes) -> Run:
    """Raises a ValueError that says what is wrong."""
    try:
        stored = json.loads(content)
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {stored['format_version']!r}, "
                f"and this fastkern reads {FORMAT_VERSION}"
            )
        if not stored["results"]:
            raise ValueError("it has no results")
        return Run(
            {_text(name): _text(value) for name, value in stored["machine"].items()},
            list(map(_result, stored["results"])),
        )
    except KeyError as error:
        raise ValueError(f"it is no fastkern report: it lacks {error}") from error
    except (AttributeError, RecursionError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"it is no fastkern report: {error}") from error
