"""The rates behind the cost model: the defaults, and the file that `fastkern calibrate` stores."""

import os
import stat
import sys
import warnings
from typing import Any

from fastkern._core.fork_lock import fork_lock
from fastkern._core.system import fingerprint, usable_cores

FORMAT_VERSION = 1
FILE_NAME = "calibration.json"
# The sizes at which src/runtime/cost_model.h expects the CPU's rates.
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
    folders = {"darwin": "Library/Caches", "win32": "AppData\\Local"}
    usual = os.path.join(home, folders.get(sys.platform, ".cache"))
    chosen = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(chosen if os.path.isabs(chosen) else usual, "fastkern", FILE_NAME)


def _read_like(value: Any, model: Any, name: str) -> Any:
    """A rate that the file lacks keeps its default, so that older files open as rates are added."""
    if isinstance(model, dict):
        if not isinstance(value, dict):
            raise ValueError(f"{name} is no object")
        return {key: _read_like(value.get(key, model[key]), model[key], key) for key in model}
    if isinstance(model, list):
        if not isinstance(value, list) or len(value) != len(model):
            raise ValueError(f"{name} is no list of {len(model)} numbers")
        return [_read_like(item, 1.0, name) for item in value]
    if type(value) not in (int, float) or not 1e-12 < value < 1e18:
        raise ValueError(f"{name} is no positive number")
    return value


def _check_settings(settings: Any, gpu_library: str, threads: int) -> None:
    if not isinstance(settings, dict) or type(settings.get("threads")) is not int:
        raise ValueError("its settings have no number of threads")
    if settings["threads"] < min(threads, usable_cores()):
        raise ValueError("it was measured with fewer threads than this process uses")
    if settings.get("gpu_library") != gpu_library:
        raise ValueError("it was measured with another GPU library")


def parse(
    content: bytes, hardware: dict[str, Any], gpu_library: str = "", threads: int = 1
) -> dict[str, Any]:
    """Return the rates in a calibration file, or raise a ValueError that says what is wrong."""
    with fork_lock:  # few processes need it, and it would add a third to `import fastkern`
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
    if "settings" in stored:
        _check_settings(stored["settings"], gpu_library, threads)
    rates: dict[str, Any] = _read_like(stored.get("rates"), DEFAULTS, "rates")
    return rates


def _read_file() -> bytes:
    """Opening a named pipe in the usual way would wait for a writer."""
    with open(
        path(), "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))
    ) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise ValueError("it is not a regular file")
        return file.read(_MOST_BYTES + 1)


def load_rates(gpu_library: str, threads: int) -> dict[str, Any]:
    """Return the stored rates if they suit this process, and otherwise the defaults."""
    try:
        return parse(_read_file(), fingerprint(), gpu_library, threads)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error  # without the folders
        message = f"ignoring {FILE_NAME}: {cause}; `fastkern calibrate` writes it anew"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return DEFAULTS
