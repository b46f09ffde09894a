"""The settings of the process and of `config` blocks, and their defaults from the environment."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from fastkern import records
from fastkern._core import runtime
from fastkern._core.system import usable_cores

_Device = Literal["auto", "cpu", "cuda", "metal"]
_Isa = Literal["scalar", "avx2", "avx512", "neon"]
_ISAS: tuple[Any, ...] = runtime.available_isas()


def _checked(
    threads: int | None, device: str | None, isa: str | None
) -> tuple[int | None, str | None, str | None]:
    if isinstance(threads, bool):
        raise TypeError(f"threads must be an integer, not {threads}")
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    if device is not None and device not in runtime.DEVICES:
        raise ValueError(f"device must be one of {', '.join(runtime.DEVICES)}, not {device!r}")
    if isa is not None and isa not in _ISAS:
        raise ValueError(f"isa {isa!r} is not available on this CPU; use one of {', '.join(_ISAS)}")
    return None if threads is None else min(threads, runtime.MAX_THREADS), device, isa


@contextmanager
def config(
    *, threads: int | None = None, device: _Device | None = None, isa: _Isa | None = None
) -> Iterator[None]:
    """Change settings inside a ``with`` block, for this thread or asyncio task only.

    Blocks nest, and a setting that is not given keeps its value.

    Parameters
    ----------
    threads : int, optional
        The most threads that a call may use. More than 256 count as 256.
    device : {"auto", "cpu", "cuda", "metal"}, optional
        Where arrays on the host are processed. "auto" uses a GPU only where it is predicted to be
        faster. Naming a GPU makes a call raise if it cannot run there.
    isa : {"scalar", "avx2", "avx512", "neon"}, optional
        The instruction set of the CPU kernels. One that this CPU lacks is a ValueError.

    Returns
    -------
    context manager
        It restores the previous settings when the block ends.

    See Also
    --------
    set_config : Changes the settings of the whole process.
    get_config : Returns the settings in force.

    Examples
    --------
    >>> with fk.config(threads=1, device="cpu", isa="scalar"):
    ...     fk.get_config()
    Config(threads=1, device='cpu', isa='scalar')
    """
    outer = runtime.push_overrides(*_checked(threads, device, isa))
    try:
        yield
    finally:
        runtime.restore_overrides(outer)


def set_config(
    *, threads: int | None = None, device: _Device | None = None, isa: _Isa | None = None
) -> None:
    """Change settings for the whole process.

    A setting that is not given keeps its value. An enclosing `config` block overrides these.

    Parameters
    ----------
    threads : int, optional
        The most threads that a call may use. More than 256 count as 256.
    device : {"auto", "cpu", "cuda", "metal"}, optional
        Where arrays on the host are processed. "auto" uses a GPU only where it is predicted to be
        faster. Naming a GPU makes a call raise if it cannot run there.
    isa : {"scalar", "avx2", "avx512", "neon"}, optional
        The instruction set of the CPU kernels. One that this CPU lacks is a ValueError.

    Returns
    -------
    None

    See Also
    --------
    config : Changes settings inside a ``with`` block.

    Examples
    --------
    >>> before = fk.get_config().threads
    >>> fk.set_config(threads=2)
    >>> fk.get_config().threads
    2
    >>> fk.set_config(threads=before)
    """
    runtime.set_process_config(*_checked(threads, device, isa))


def get_config() -> records.Config:
    """Return the settings that a call would use here.

    Returns
    -------
    fastkern.records.Config
        The `threads`, `device` and `isa` of this thread or asyncio task.

    See Also
    --------
    config, set_config

    Examples
    --------
    >>> with fk.config(threads=3):
    ...     fk.get_config().threads
    3
    """
    return records.Config(*runtime.current_config())


def _apply_variable(name: str, apply: Callable[[Any], None]) -> bool:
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
