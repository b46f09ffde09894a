"""A run's results, and the comparisons that can be drawn from them."""

from collections.abc import Iterable
from dataclasses import dataclass

from fastkern._cli.report.contenders import FASTKERN, KNOWN, is_peer


@dataclass(frozen=True)
class Timing:
    """Seconds per call. `phases` are a GPU's upload, kernel and download, when taken in turn."""

    best: float
    median: float
    is_right: bool
    route: str = ""
    phases: tuple[float, ...] = ()

    @property
    def spread(self) -> float:
        return self.median / self.best - 1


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
    def label(self) -> str:
        return f"{self.operation}, {self.size}"

    @property
    def is_transform(self) -> bool:
        return self.operation.startswith("fwht")

    @property
    def has_partial_read(self) -> bool:
        """Whether the all-threads limit may have skipped bytes. Runs that stored no route for
        that limit measured it with a search that stopped at the first byte of 255."""
        timing = self.timings.get("threads limit")
        return self.limit == "read" and timing is not None and not timing.route

    def seconds(self, key: str | None) -> float | None:
        """The contender's best time, or None if it has no time that may be compared."""
        if key not in self.timings or (key == "threads limit" and self.has_partial_read):
            return None
        return self.timings[key].best if self.timings[key].is_right else None

    def speedup(self, key: str | None, over: str | None) -> float | None:
        ours, theirs = self.seconds(key), self.seconds(over)
        return theirs / ours if ours and theirs else None

    def fastest(self, keys: Iterable[str]) -> str | None:
        return min(filter(self.seconds, keys), key=lambda key: self.timings[key].best, default=None)

    @property
    def fastest_peer(self) -> str | None:
        return self.fastest(filter(is_peer, self.timings))

    @property
    def best_cpu_path(self) -> str | None:
        return self.fastest(("scalar", "simd", "threads"))

    @property
    def wrong(self) -> list[str]:
        """The keys of fastkern's own contenders that gave a wrong result."""
        return [key for key in FASTKERN if key in self.timings and not self.timings[key].is_right]


@dataclass(frozen=True)
class Run:
    machine: dict[str, str]
    results: list[Result]

    def by_operation(self) -> dict[str, list[Result]]:
        """Each operation's results, from its smallest size to its largest."""
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.operation, []).append(result)
        return {name: sorted(group, key=lambda r: r.bytes) for name, group in groups.items()}

    @property
    def largest(self) -> list[Result]:
        return [results[-1] for results in self.by_operation().values()]


def contenders_in(results: Iterable[Result]) -> list[str]:
    """The keys of the contenders that ran, in the order of tables and legends."""
    keys = {key for result in results for key in result.timings}
    return [key for key in KNOWN if key in keys] + sorted(keys - KNOWN.keys())
