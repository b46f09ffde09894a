"""How the report writes times, sizes, ratios and other people's text."""

import math

# Repeated runs differ by a few percent, so a smaller gap between two contenders means nothing.
_TIE_RATIO = 1.05


def printable(text: str) -> str:
    """Replace the characters that a terminal would obey, such as ESC, with spaces."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "us") if seconds < 999.5e-6 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f} {unit}"


def byte_size(size: float) -> str:
    step = min(3, max(0, int(math.log2(size)) // 10))
    value = size / 1024**step
    return f"{value:.{3 if value < 999.5 else 4}g} {('B', 'KiB', 'MiB', 'GiB')[step]}"


def outcome(speedup: float) -> str:
    return "win" if speedup >= _TIE_RATIO else "LOSS" if speedup <= 1 / _TIE_RATIO else "tie"


def verdict(speedup: float | None) -> str:
    """Twice as fast is "win 2.0x", and twice as slow is "LOSS 2.0x"."""
    if speedup is None:
        return ""
    if outcome(speedup) == "tie":
        return "tie"
    ratio = max(speedup, 1 / speedup)
    return f"{outcome(speedup)} {ratio:.{int(ratio < 9.95)}f}x"
