"""Times calls, for the report and the calibration."""

import time
from collections.abc import Callable

# A call shorter than this is repeated within each sample, so that the clock's cost vanishes.
_SAMPLE_SECONDS = 2e-4


def sample_seconds(
    call: Callable[[], object],
    budget: float,
    wait: Callable[[], object] = int,
    warm_up_seconds: float = 0,
) -> list[float]:
    """The seconds per call in each of several samples, in rising order, after a run to warm up.

    `wait` returns once queued work is done. A call that outlasts the budget is sampled only once.
    A caller that has made the first run itself passes its time as `warm_up_seconds`.
    """

    def sample(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    first = warm_up_seconds or sample(1)
    if first > budget:
        return [min(first, sample(1))]
    repeats = max(1, int(_SAMPLE_SECONDS / sample(1)))
    samples: list[float] = []
    deadline = time.perf_counter() + budget
    while len(samples) < 3 or time.perf_counter() < deadline:
        samples.append(sample(repeats))
    return sorted(samples)
