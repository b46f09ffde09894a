"""Calls every benchmark once with each value of its parameters, and times nothing.

`asv run --quick` starts a process for every combination.
"""

import importlib
import inspect
import os
import pkgutil
import tempfile

import benchmarks

PREFIXES = ("time_", "track_", "peakmem_")


def run_suite(suite: type) -> tuple[int, int]:
    """Returns the numbers of calls made, and of set-ups skipped."""
    made = skipped = 0
    cached = [suite().setup_cache()] if hasattr(suite, "setup_cache") else []
    for turn in range(max(map(len, suite.params))):
        instance, arguments = (
            suite(),
            [*cached, *(values[turn % len(values)] for values in suite.params)],
        )
        try:
            instance.setup(*arguments)
        except NotImplementedError:
            skipped += 1
            continue
        for name in filter(lambda name: name.startswith(PREFIXES), dir(suite)):
            getattr(instance, name)(*arguments)
            made += 1
    return made, skipped


def main() -> None:
    for found in pkgutil.iter_modules(benchmarks.__path__, "benchmarks."):
        module = importlib.import_module(found.name)
        for name, member in vars(module).items():
            if name.startswith("timeraw_"):
                exec("\n".join(reversed(member())))
            elif inspect.isclass(member) and member.__module__ == found.name:
                print("{}.{}: {} calls, {} skipped".format(found.name, name, *run_suite(member)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
