"""Selects, runs and reads single cases through asv. A case is a benchmark with its parameters."""

import argparse
import itertools
import logging
import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from asv import commands, environment, results, util
from asv.benchmarks import Benchmarks
from asv.commands.run import Run
from asv.config import Config
from asv.console import log
from asv.machine import Machine, MachineCollection
from asv.repo import get_repo


class Case(NamedTuple):
    """`position` counts through the combinations of the benchmark's parameters, as asv does."""

    benchmark: str
    position: int
    parameters: tuple[str, ...]

    @property
    def name(self) -> str:
        """The text that asv matches `--bench` against."""
        return self.benchmark + (f"({', '.join(self.parameters)})" if self.parameters else "")

    @property
    def is_numpy(self) -> bool:
        return any(parameter.startswith("NumPy") for parameter in self.parameters)


def _is_not_table(record: logging.LogRecord) -> bool:
    """asv prints a table for each benchmark, with `n/a` in every case that was not selected."""
    return record.levelno > logging.INFO or not record.getMessage().lstrip().startswith("===")


class Suite:
    def __init__(self, options: argparse.Namespace, asv_options: list[str]) -> None:
        self.options = options
        try:
            self.patterns = [re.compile(text, re.IGNORECASE) for text in options.bench or []]
        except re.error as error:
            raise util.UserError(f"--bench {error.pattern!r} is no regex: {error}") from error
        self.arguments = commands.make_argparser()[0].parse_args(["run", *asv_options])
        if self.arguments.range:
            raise util.UserError(f"the argument {self.arguments.range!r} is one too many")
        self.config = Config.load("asv.conf.json")
        self.repo = get_repo(self.config)
        machine = Machine.get_defaults()
        machine["machine"] = self.machine = (
            self.arguments.machine or os.environ.get("ASV_MACHINE") or machine["machine"]
        )
        MachineCollection.save(self.machine, machine)
        log.enable(self.arguments.verbose)
        logging.getLogger().addFilter(_is_not_table)

    def select(self, commit: str) -> list[Case]:
        """Build the commit, and return the cases that the options ask for and that can run here."""
        with redirect_stdout(sys.stderr):
            self.environment = next(
                environment.get_environments(self.config, self.arguments.env_spec)
            )
            self.benchmarks = Benchmarks.discover(
                self.config, self.repo, [self.environment], [commit]
            )
            log.flush()
        cases = [
            Case(name, position, parameters)
            for name, benchmark in self.benchmarks.items()
            for position, parameters in enumerate(itertools.product(*benchmark["params"]))
        ]
        cases = list(filter(self._is_asked_for, cases))
        if not cases:
            raise util.UserError(
                f"no case matches; the benchmarks are {', '.join(self.benchmarks)}"
            )
        on_cpu = [case for case in cases if not self.benchmarks[case.benchmark].get("needs_gpu")]
        if on_cpu == cases or self._has_gpu():
            return cases
        print(f"There is no GPU, so {len(cases) - len(on_cpu)} cases are skipped.", file=sys.stderr)
        return on_cpu

    def _is_asked_for(self, case: Case) -> bool:
        if self.patterns:
            return any(pattern.search(case.name) for pattern in self.patterns)
        extra = self.benchmarks[case.benchmark].get("extra_parameters", [])
        return self.options.all or set(extra).isdisjoint(case.parameters)

    def _has_gpu(self) -> bool:
        script = "import fastkern; print(len(fastkern.info().gpus))"
        return self.environment.run(["-c", script], dots=False).split()[-1] != "0"

    def run(self, commits: list[str], cases: list[Case], **settings: object) -> bool:
        """Return whether every build and case succeeded. `settings` are options of `asv run`."""
        chosen = {
            "range": commits,
            "bench": [f"^{re.escape(case.name)}$" for case in cases],
            "machine": self.machine,
            "show_stderr": True,
            "steps": None,
            "date_period": None,
        }
        arguments = argparse.Namespace(**vars(self.arguments) | chosen | settings)
        with redirect_stdout(sys.stderr):
            status = Run.run_from_conf_args(self.config, arguments)
            log.flush()
        return not status

    def stored(self, commit: str) -> dict[tuple[str, int], float | None]:
        """The commit's results, by benchmark and position. A time is the best of its samples, where
        those were kept. None means that the case failed, and NaN that it did not run."""
        path = Path(self.config.results_dir) / results.get_filename(
            self.machine, commit, self.environment.name
        )
        if not path.exists():
            return {}
        loaded, values = results.Results.load(str(path)), {}
        for name in loaded.get_result_keys(self.benchmarks):
            parameters = self.benchmarks[name]["params"]
            samples = loaded.get_result_samples(name, parameters)
            for position, value in enumerate(loaded.get_result_value(name, parameters)):
                values[name, position] = min(samples[position]) if samples[position] else value
        return values
