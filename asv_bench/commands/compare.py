"""Measures fastkern at two commits, and ends with a verdict."""

import argparse
import math
import sys
import tempfile
from typing import NamedTuple

from asv import util
from suite import Case, Suite

# A change counts only if each of this many separate measurements shows it. Noise seldom repeats.
MEASUREMENTS = 3
# Each round is a new process, and a tiny call's time differs from one process to the next.
# The repeated measurements have few cases, so they can afford more rounds than asv's two.
ROUNDS_TO_CONFIRM = 4


class Change(NamedTuple):
    """One case at both commits. A value is None if the case failed."""

    case: Case
    unit: str
    previous: float | None
    current: float | None

    @property
    def ratio(self) -> float:
        """Above 1 is worse. It is NaN if the values cannot be compared."""
        if util.is_na(self.previous):
            return math.nan
        if self.current is None or self.previous == 0 < self.current:
            return math.inf
        return self.current / self.previous if self.previous else 1

    def direction(self, factor: float) -> int:
        """1 if the case got worse by more than `factor`, -1 if it got better, and otherwise 0."""
        return (self.ratio > factor) - (self.ratio < 1 / factor)

    def row(self) -> str:
        previous, current = (util.human_value(value, self.unit) for value in self[2:])
        return f"| {self.ratio:.2f} | {previous} | {current} | {self.case.name} |"


def measure(suite: Suite, commits: list[str], cases: list[Case], rounds: int = 0) -> list[Change]:
    """The commits take turns, so that a drift in the machine's speed affects both."""
    attribute = ({"rounds": rounds} if rounds else {}) | (suite.arguments.attribute or {})
    with tempfile.TemporaryDirectory() as suite.config.results_dir:
        suite.run(commits, cases, interleave_rounds=True, record_samples=True, attribute=attribute)
        previous, current = map(suite.stored, commits)
    return [
        Change(
            case,
            suite.benchmarks[case.benchmark]["unit"],
            previous.get(case[:2]),
            current.get(case[:2]),
        )
        for case in cases
    ]


def confirm(suite: Suite, commits: list[str], changes: list[Change], factor: float) -> list[Change]:
    """The changes that further measurements show again, with their latest values."""
    for _ in range(MEASUREMENTS - 1):
        if not changes:
            break
        print(f"Measuring {len(changes)} changed cases again.", file=sys.stderr)
        again = measure(suite, commits, [change.case for change in changes], ROUNDS_TO_CONFIRM)
        changes = [
            new
            for old, new in zip(changes, again, strict=True)
            if new.direction(factor) == old.direction(factor)
        ]
    return changes


def print_table(title: str, changes: list[Change]) -> None:
    if changes:
        print(f"\n{title}\n\n| Ratio | Previous | Current | Case |\n|--:|--:|--:|---|")
        print(*(change.row() for change in changes), sep="\n")


def main(options: argparse.Namespace, asv_options: list[str]) -> int:
    commits, factor = [options.previous, options.current], options.factor
    if not factor > 1:
        raise util.UserError(f"--factor must be above 1, and is {factor}")
    if options.previous == options.current:
        print("PASS: both names mean the same commit. Only committed changes are measured.")
        return 0
    suite = Suite(options, asv_options)
    cases = [case for case in suite.select(options.current) if not case.is_numpy]
    if not cases:
        raise util.UserError("none of the selected cases measures fastkern on this machine")
    first = measure(suite, commits, cases)
    for commit, values in (
        (options.previous, [change.previous for change in first]),
        (options.current, [change.current for change in first]),
    ):
        if all(map(util.is_na, values)):
            raise util.UserError(f"{commit[:8]} gave no result; the errors are above")
    changes = confirm(suite, commits, [each for each in first if each.direction(factor)], factor)
    changes.sort(key=lambda change: change.ratio)
    better = [change for change in changes if change.direction(factor) < 0]
    worse = [change for change in reversed(changes) if change.direction(factor) > 0]
    unmatched = [change for change in first if math.isnan(change.ratio)]
    print_table("Not compared, for lack of a result:", unmatched)
    print_table("Better, best first:", better)
    print_table("Worse, worst first:", worse)
    print(
        f"\n{'FAIL' if worse else 'PASS'}: from {options.previous[:8]} to {options.current[:8]}, "
        f"{len(worse)} of {len(first) - len(unmatched)} cases got worse by more than {factor}x, "
        f"and {len(better)} got better."
    )
    return int(bool(worse))
