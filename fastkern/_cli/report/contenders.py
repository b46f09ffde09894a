"""The one name and the one colour that each contender has in every table and plot."""

import zlib
from typing import NamedTuple


class Contender(NamedTuple):
    """`line` is matplotlib's format string for the contender's marker and line."""

    name: str
    colour: str
    line: str


# The keys are those of a saved run, in the order in which tables and legends list them.
FASTKERN = {
    "simd": Contender("fastkern, 1 thread", "#0060c0", "o-"),
    "threads": Contender("fastkern, all threads", "#00a060", "o-"),
    "scalar": Contender("fastkern, plain C", "#8c564b", "o-"),
    "gpu": Contender("fastkern, GPU with transfers", "#f09000", "s-"),
    "resident": Contender("fastkern, GPU resident", "#d02020", "s-"),
    "auto": Contender("fastkern, default", "#3a1078", "o-"),
}
NUMPY = {"numpy": Contender("NumPy", "#8a8a8a", "v-")}
PEERS = {
    "fht_cpu": Contender("fht-cpu", "#a060e0", "^-"),
    "numkong": Contender("NumKong", "#b0b010", "^-"),
    "cv2": Contender("OpenCV", "#10c0d8", "^-"),
    "torch": Contender("PyTorch", "#f070b8", "^-"),
    "torchao": Contender("torchao", "#c0489c", "^-"),
}
LIMITS = {
    "limit": Contender("memory limit, 1 thread", "#000000", "--"),
    "threads limit": Contender("memory limit, all threads", "#005030", "-."),
    "gpu limit": Contender("memory limit, GPU", "#801030", ":"),
}
KNOWN = FASTKERN | NUMPY | PEERS | LIMITS

_SPARE_COLOURS = ("#c08060", "#608080", "#a0a0f0", "#80c080")


def contender(key: str) -> Contender:
    """A saved run may have a peer that this release does not know. It is shown under its key."""
    colour = _SPARE_COLOURS[zlib.crc32(key.encode()) % len(_SPARE_COLOURS)]
    return KNOWN.get(key, Contender(key, colour, "^-"))


def is_peer(key: str) -> bool:
    return key in PEERS or key not in KNOWN
