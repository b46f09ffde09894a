"""The report's cells and notes, as plain text. Every format lays out the same ones."""

from fastkern.report.run import Result, Run, Timing

LEGEND = (
    "Each time is the best of several runs, after the result was checked against NumPy's. "
    "NumPy, the fastest peer, scalar, SIMD and the limit (a plain copy or read of the same "
    "bytes) use one thread. "
    "NumPy has no Hadamard transform, so its time is that of a loop with one sweep per stage. "
    "GPU includes the transfers, and resident does not. "
    "Spread is the largest gap between a contender's median and its best. "
    "The speed-ups are auto's over NumPy, and the GPU's, with transfers, over the best CPU path."
)


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "us") if seconds < 999.5e-6 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f} {unit}"


def _cell(timing: Timing | None) -> str:
    return "-" if timing is None else duration(timing.best) if timing.is_right else "WRONG"


def _ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}x"


def cells(result: Result, with_gpu: bool) -> dict[str, str]:
    """By column."""
    timings, gpu = result.timings, result.timings.get("gpu")
    peers = {name: timing for name, timing in result.peers.items() if timing.is_right}
    peer = min(peers, key=lambda name: peers[name].best, default=None)
    row = {
        "size": result.size,
        "NumPy": _cell(timings["numpy"]),
        "peer": f"{peer} {_cell(peers[peer])}" if peer else "-",
    }
    row |= {
        "SIMD" if name == "simd" else name: _cell(timings[name])
        for name in ("scalar", "simd", "threads", "limit")
    }
    row["auto"] = f"{timings['auto'].route.partition(',')[0]} {_cell(timings['auto'])}"
    row["vs NumPy"] = _ratio(timings["numpy"].best / timings["auto"].best)
    if with_gpu:
        row |= {"GPU": _cell(gpu), "vs CPU": _ratio(result.best_cpu / gpu.best) if gpu else "-"}
        row["up/kernel/down ms"] = (
            "/".join(f"{1e3 * phase:.2f}" for phase in gpu.phases) if gpu else "-"
        )
        row["resident"] = _cell(timings.get("resident"))
    row["spread"] = f"{max(timing.median / timing.best for timing in timings.values()) - 1:.0%}"
    return row


def has_gpu(run: Run) -> bool:
    return any("gpu" in result.timings for result in run.results)


def _headline(result: Result) -> str:
    def against(name: str) -> str:
        best = result.timings[name].best
        scalar, cpu = _ratio(result.timings["scalar"].best / best), _ratio(result.best_cpu / best)
        return f"{duration(best)}: {scalar} the scalar path's speed, and {cpu} the best CPU path's"

    moved, resident = against("gpu"), against("resident")
    return f"The 2^24 transform on the GPU takes {moved}. With resident data, it takes {resident}."


def notes(run: Run) -> list[str]:
    found = [] if has_gpu(run) else ["No GPU took part, so only the CPU is shown."]
    for result in run.results:
        place = f"{result.operation}, {result.size}"
        if (
            result.operation.startswith("fwht")
            and result.size == "2^24"
            and {"gpu", "resident"} <= set(result.timings)
        ):
            found.append(_headline(result))
        found += [f"WRONG result from {name}: {place}." for name in result.wrong]
        found += [
            f"{name} gave another result, and is left out: {place}."
            for name, timing in result.peers.items()
            if not timing.is_right
        ]
        found += (
            [f"No GPU time for {result.operation}: {result.declined}."] if result.declined else []
        )
    return [*dict.fromkeys(found), LEGEND]
