"""The rates behind the cost model: the defaults, and the file that `fastkern calibrate` stores."""

import os
import sys
import warnings
from typing import Any

from fastkern import _runtime

FORMAT_VERSION = 1
# In the order of fk_work, and of the sizes at which src/offload/model.h expects the CPU's rates.
WORKS = ("short_transform", "long_transform", "reduction", "copy")
SIZES = (2**20, 2**22, 2**24, 2**26, 2**28)
# Far more than a calibration takes, and little enough to read without a thought.
_MOST_BYTES = 2**16

# Bytes per second, or seconds. Measured on a sixteen-core Xeon with an H200 on PCIe 5.
DEFAULTS: dict[str, Any] = {
    "one_thread": {
        "short_transform": [14e9, 8.5e9, 8.5e9, 5.6e9, 5.3e9],
        "long_transform": [5.7e9, 3.4e9, 3.3e9, 2.35e9, 2e9],
        "reduction": [65e9, 21e9, 19e9, 11e9, 9.7e9],
        "copy": [28e9, 12e9, 12e9, 8.5e9, 8.1e9],
    },
    "all_threads": {
        "short_transform": [19e9, 52e9, 104e9, 94e9, 55e9],
        "long_transform": [7.4e9, 16e9, 29e9, 30e9, 19e9],
        "reduction": [70e9, 165e9, 260e9, 220e9, 150e9],
        "copy": [35e9, 70e9, 145e9, 135e9, 82e9],
    },
    "start_seconds": 0.45,
    "call_seconds": 45e-6,
    "link_rate": 50e9,
    "pin_seconds": 200e-6,
    "pin_rate": 19e9,
    "staging_rate": 38e9,
    "kernel_rate": 700e9,
}


def path() -> str:
    home = os.path.expanduser("~")
    usual = os.path.join(home, "Library/Caches" if sys.platform == "darwin" else ".cache")
    chosen = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(chosen if os.path.isabs(chosen) else usual, "fastkern", "calibration.json")


def _check_like(value: Any, model: Any, name: str) -> None:
    if isinstance(model, dict):
        if not isinstance(value, dict):
            raise ValueError(f"{name} is no object")
        for key in model:
            _check_like(value.get(key), model[key], key)
    elif isinstance(model, list):
        if not isinstance(value, list) or len(value) != len(model):
            raise ValueError(f"{name} is no list of {len(model)} numbers")
        for item in value:
            _check_like(item, 1.0, name)
    elif type(value) not in (int, float) or not 1e-12 < value < 1e18:
        raise ValueError(f"{name} is no positive number")


def parse(content: bytes, hardware: dict[str, Any]) -> dict[str, Any]:
    """Return the rates in a calibration file, or raise a ValueError that says what is wrong."""
    import json

    if len(content) > _MOST_BYTES:
        raise ValueError("it is far too large")
    try:
        stored = json.loads(content)  # which knows UTF-8 and UTF-16, with or without a BOM
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from error
    if not isinstance(stored, dict) or stored.get("format_version") != FORMAT_VERSION:
        raise ValueError(f"it is not in format version {FORMAT_VERSION}")
    if stored.get("hardware") != hardware:
        raise ValueError("it was measured on other hardware")
    _check_like(stored.get("rates"), DEFAULTS, "rates")
    return {name: stored["rates"][name] for name in DEFAULTS}


def use(rates: dict[str, Any]) -> None:
    tables = {name: [rates[name][work] for work in WORKS] for name in ("one_thread", "all_threads")}
    _runtime.set_rates(rates | tables)


def load_rates() -> None:
    use(DEFAULTS)  # first, so that neither another thread nor a raised warning comes here again
    try:
        with open(path(), "rb") as file:
            from fastkern._hardware import fingerprint

            use(parse(file.read(_MOST_BYTES + 1), fingerprint()))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        message = f"ignoring {path()}: {error}; `fastkern calibrate` writes it anew"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def store(rates: dict[str, Any]) -> None:
    """Replace the file in one step, so that a reader never sees a part of it."""
    import json
    import tempfile

    from fastkern._hardware import fingerprint

    folder = os.path.dirname(path())
    os.makedirs(folder, exist_ok=True)
    content = {"format_version": FORMAT_VERSION, "hardware": fingerprint(), "rates": rates}
    with tempfile.TemporaryDirectory(dir=folder) as aside:
        with open(os.path.join(aside, "new.json"), "w", encoding="utf-8") as file:
            json.dump(content, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path())
