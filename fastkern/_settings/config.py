"""Threads, device and instruction set: per process, per thread, and from the environment."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fastkern import records
from fastkern._core import runtime
from fastkern._core.runtime import INHERIT, MAX_THREADS
from fastkern._settings.system import usable_cores

_ISAS = runtime.available_isas()


def _thread_count(threads: int | None) -> int:
    if threads is None:
        return INHERIT
    if isinstance(threads, bool):
        raise TypeError(f"threads must be an integer, not {threads}")
    if operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return min(threads, MAX_THREADS)


def _device_code(device: str | None) -> int:
    if device is None:
        return INHERIT
    if device not in runtime.DEVICES:
        raise ValueError(f"device must be one of {', '.join(runtime.DEVICES)}, not {device!r}")
    return runtime.DEVICES.index(device)


def _isa_code(isa: str | None) -> int:
    if isa is None:
        return INHERIT
    if isa not in _ISAS:
        raise ValueError(f"isa {isa!r} is not available on this CPU; use one of {', '.join(_ISAS)}")
    return runtime.BACKENDS.index(isa)


@contextmanager
def config(
    *, threads: int | None = None, device: str | None = None, isa: str | None = None
) -> Iterator[None]:
    """Change settings for this thread only, inside a ``with`` block.

    Blocks nest, and a setting that is not given keeps its value.

    Parameters
    ----------
    threads : int, optional
        The most threads that a call may use. More than 256 count as 256.
    device : {"auto", "cpu", "cuda", "metal"}, optional
        Where host arrays are processed. Naming a GPU makes a call raise if it cannot run there.
    isa : {"scalar", "avx2", "avx512", "neon"}, optional
        The CPU kernels to use. One that this CPU lacks is a ValueError.

    Examples
    --------
    >>> with fk.config(threads=1, device="cpu", isa="scalar"):
    ...     fk.get_config()
    Config(threads=1, device='cpu', isa='scalar')
    """
    given = (_thread_count(threads), _device_code(device), _isa_code(isa))
    outer = runtime.get_overrides()
    runtime.set_overrides(
        *[old if new == INHERIT else new for new, old in zip(given, outer, strict=True)]
    )
    try:
        yield
    finally:
        runtime.set_overrides(*outer)


def set_config(
    *, threads: int | None = None, device: str | None = None, isa: str | None = None
) -> None:
    """Change settings for the whole process. The parameters are those of `config`, which wins.

    Examples
    --------
    >>> fk.set_config(threads=fk.get_config().threads)
    """
    runtime.set_process_config(_thread_count(threads), _device_code(device), _isa_code(isa))


def get_config() -> records.Config:
    """Return the settings in force on this thread.

    Examples
    --------
    >>> with fk.config(threads=3):
    ...     fk.get_config().threads
    3
    """
    return records.Config(*runtime.current_config())


def _apply_variable(name: str, apply: Callable[[str], None]) -> bool:
    value = os.environ.get(name, "").strip().lower()
    try:
        if value:
            apply(value)
    except ValueError as error:
        warnings.warn(
            f"ignoring {name}={os.environ[name]!r}: {error}", RuntimeWarning, stacklevel=2
        )
        return False
    return bool(value)


def _set_threads(text: str) -> None:
    if not text.removeprefix("-").isdecimal():
        raise ValueError("threads must be a whole number")
    set_config(threads=int(text))


def apply_defaults() -> None:
    """Take the process's settings from the environment, or else from the machine."""
    set_config(isa=_ISAS[-1])
    _apply_variable("FASTKERN_ISA", lambda value: set_config(isa=value))
    _apply_variable("FASTKERN_DEVICE", lambda value: set_config(device=value))
    # OpenMP lists a count for each level of nesting.
    if not _apply_variable("FASTKERN_NUM_THREADS", _set_threads) and not _apply_variable(
        "OMP_NUM_THREADS", lambda value: _set_threads(value.partition(",")[0].strip())
    ):
        set_config(threads=usable_cores())
