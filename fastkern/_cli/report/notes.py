"""The sentences around the report's tables. They speak only of what ran."""

from collections.abc import Iterator

from fastkern._cli.report.contenders import FASTKERN, contender, is_peer
from fastkern._cli.report.schema import Run, contenders_in
from fastkern._cli.report.text import outcome

# On an idle machine, a median is rarely more than a third above the best time.
_BUSY_SPREAD = 0.5
# The summary has room for this many examples of one kind of remark.
_MOST_EXAMPLES = 3

_DEFINITIONS = {
    "simd": "runs the SIMD kernels on one core.",
    "threads": "runs them on as many cores as the size is worth.",
    "scalar": "runs the fallback kernels, which have no hand-written SIMD, on one core.",
    "gpu": "starts and ends with the data in host memory. Its upload, kernel and download were "
    "timed one after the other, so they add up to more than its own time, in which they overlap.",
    "resident": "starts and ends with the data in GPU memory.",
    "auto": "lets fastkern choose the device and the threads, and names the backend that ran.",
}


def title(run: Run) -> str:
    has_gpu = "gpu" in contenders_in(run.results)
    names = ("cpu", "gpu") if has_gpu else ("cpu",)
    return "; ".join(run.machine[name] for name in names if name in run.machine)


def caption(run: Run) -> str:
    """How to read the summary."""
    sentences = [
        "Each operation is at its largest size.",
        "A win or a LOSS is fastkern's, one thread against one thread.",
        'The memory limit is a plain read or copy; "at 80%" means 80% of its speed.',
    ]
    if "gpu" in contenders_in(run.results):
        sentences.append("The GPU's win or LOSS is against fastkern's best CPU path.")
    if any(result.is_transform for result in run.results):
        sentences.append("A star marks a Python loop, since NumPy has no Hadamard transform.")
    return " ".join(sentences)


def plot_caption(run: Run) -> str:
    star = " A star marks a Python loop." * any(result.is_transform for result in run.results)
    machine = run.machine.get("cpu", "").partition(", ")[0]
    return f"One thread of: {machine}\nA longer bar is faster. A win or a LOSS is fastkern's.{star}"


def _examples(texts: list[str]) -> str:
    rest = len(texts) - _MOST_EXAMPLES
    return "; ".join(texts[:_MOST_EXAMPLES]) + (f"; and {rest} more" if rest > 0 else "")


def _smaller_losses(run: Run) -> list[str]:
    """The losses that the summary's table does not show, worst first."""
    losses = []
    for results in run.by_operation().values():
        for result in results[:-1]:
            rival = result.fastest(["numpy", *filter(is_peer, result.timings)])
            speedup = result.speedup("simd", over=rival)
            if rival and speedup and outcome(speedup) == "LOSS":
                name = contender(rival).name
                losses.append((speedup, f"{1 / speedup:.1f}x to {name} ({result.label})"))
    return [text for _, text in sorted(losses)]


def warnings(run: Run) -> Iterator[str]:
    """What a reader of the summary must not miss."""
    wrong = [f"{contender(key).name} ({r.label})" for r in run.results for key in r.wrong]
    if wrong:
        yield f"WRONG result from {_examples(wrong)}."
    if losses := _smaller_losses(run):
        yield f"LOSS at smaller sizes: {_examples(losses)}."
    spread, key, label = max(
        (timing.spread, key, r.label) for r in run.results for key, timing in r.timings.items()
    )
    if spread > _BUSY_SPREAD:
        yield (
            f"The machine was busy: repeats differed by up to {spread:.0%}, for "
            f"{contender(key).name} ({label}). Times may be too high."
        )
    if refusals := [f"{r.label}: {r.declined}" for r in run.results if r.declined]:
        yield f"No GPU time for {_examples(refusals)}."


def method(run: Run) -> Iterator[str]:
    keys = contenders_in(run.results)
    yield (
        "Each result was checked against NumPy's, and each time is the best of several repeats. "
        "The spread is the largest gap between a contender's median time and its best."
    )
    yield from (f'"{contender(key).name}" {_DEFINITIONS[key]}' for key in keys if key in FASTKERN)
    yield (
        "A memory limit is the time to read as many bytes as the input has, for a reduction, top-k "
        "or a quantisation, or to copy them, for the other operations. For a cast, it copies the "
        "mean of the input's and the output's size."
    )
    if any(result.has_partial_read for result in run.results):
        yield "This run's all-threads limit for reads could skip bytes, so it is left out."
    for key in keys:
        differing = (r for r in run.results if key in r.timings and not r.timings[key].is_right)
        if key not in FASTKERN and (labels := [result.label for result in differing]):
            yield f"{contender(key).name} gave another result, so has no time: {_examples(labels)}."
