"""Calls every benchmark once with each value of its parameters, and times nothing.

`asv run --quick` starts a process for every combination.
"""

from pathlib import Path

from asv_runner.discovery import disc_benchmarks


def run(benchmark) -> str:
    function, made, skipped = benchmark.func, 0, 0
    if not benchmark.params:
        exec("\n".join(reversed(function())))  # a timeraw_ benchmark returns its statements
        return "1 call"
    for turn in range(max(map(len, function.params))):
        arguments = [values[turn % len(values)] for values in function.params]
        try:
            function.setup(*arguments)
        except NotImplementedError:
            skipped += 1
            continue
        function(*arguments)
        made += 1
    return f"{made} calls, {skipped} skipped"


if __name__ == "__main__":
    for found in disc_benchmarks(str(Path(__file__).parent / "benchmarks")):
        print(f"{found.name}: {run(found)}")
