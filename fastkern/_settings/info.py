"""What this installation can do, and what the last call did."""

from __future__ import annotations

import sys

from fastkern import records
from fastkern._core import runtime
from fastkern._settings.config import get_config
from fastkern._version import __version__


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds >= 1e-3 else 3}f} ms"


def last_route() -> records.Route | None:
    """Return where this thread's last call ran, and why.

    Returns
    -------
    fastkern.records.Route or None
        The `backend`, the number of CPU `threads`, and the `reason`. The backend is an instruction
        set, "cuda", "metal", "numpy", "dask" or "jax". It is None if this thread has made no call.

    See Also
    --------
    config : Chooses the device and the instruction set.

    Examples
    --------
    >>> _ = fk.argmax(["a", "list"])
    >>> fk.last_route().backend
    'numpy'
    """
    route = runtime.last_route()
    if route is None:
        return None
    backend, threads, reason, predicted = route
    if predicted:
        gpu, cpu = map(_duration, predicted)
        reason = f"GPU predicted {gpu} with transfers, CPU {cpu}{reason and ', but '}{reason}"
    return records.Route(backend, threads, reason)


def info() -> records.Info:
    """Return the version, settings and GPUs, and why each missing backend is missing.

    This starts the GPU's driver, which children that are forked later then cannot use.

    Returns
    -------
    fastkern.records.Info
        Printing it gives a short table.

    See Also
    --------
    get_config : Returns the settings without starting the driver.

    Examples
    --------
    >>> "scalar" in fk.info().isas
    True
    """
    isas, config = runtime.available_isas(), get_config()
    found, why_not = runtime.start_gpu()
    gpus = tuple(
        records.Gpu(f"{kind}:{i}", name, memory) for i, (kind, name, memory) in enumerate(found)
    )
    missing = dict.fromkeys(("avx2", "avx512", "neon"), "this CPU or its operating system lacks it")
    why_not = why_not or "the GPU library is for another kind of GPU"
    missing["cuda"] = "it needs Linux" if sys.platform in ("darwin", "win32") else why_not
    missing["metal"] = why_not if sys.platform == "darwin" else "it needs a Mac with Apple silicon"
    for backend in (*isas, *(kind for kind, _, _ in found)):
        missing.pop(backend, None)
    return records.Info(__version__, isas, config.isa, config.threads, config.device, gpus, missing)
