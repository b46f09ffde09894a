"""The memory limit: a plain read or copy of as many bytes as an operation moves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def make_words(size_bytes: int) -> NDArray[np.uint32]:
    """The limit's own input. A search for the maximum may stop at its dtype's largest value, so
    these words stay far below that value, and the search has to read them all."""
    pattern = np.random.default_rng(0).integers(1, 100, min(4099, size_bytes // 4), np.uint32)
    return np.resize(pattern, size_bytes // 4)


def read(library: Any, words: Any, out: Any) -> Any:
    return library.max(words)


def copy(library: Any, words: Any, out: Any) -> Any:
    library.copyto(out, words)
    return out


# `library` is NumPy or fastkern.
BY_KIND = {"read": read, "copy": copy}
