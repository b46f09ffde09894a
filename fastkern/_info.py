"""What this installation can do, and what the last call did."""

import sys

from fastkern import _runtime
from fastkern._config import get_config
from fastkern._version import __version__
from fastkern.records import Gpu, Info, Route


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds >= 1e-3 else 3}f} ms"


def last_route() -> Route | None:
    """Return the route of this thread's last call, or None if it has made none.

    Examples
    --------
    >>> _ = fk.argmax(["a", "list"])
    >>> fk.last_route().backend
    'numpy'
    """
    route = _runtime.last_route()
    if route is None:
        return None
    backend, threads, reason, predicted = route
    if predicted:
        gpu, cpu = map(_duration, predicted)
        reason = f"GPU predicted {gpu} with transfers, CPU {cpu}{reason and ', but '}{reason}"
    return Route(backend, threads, reason)


def info() -> Info:
    """Return the version, settings and GPUs, and why each missing backend is missing.

    This starts the GPU's driver, which children that are forked later then cannot use.

    Examples
    --------
    >>> "scalar" in fk.info().isas
    True
    """
    isas, config = _runtime.available_isas(), get_config()
    found, why_not = _runtime.start_gpu()
    gpus = tuple(Gpu(f"{kind}:{i}", name, memory) for i, (kind, name, memory) in enumerate(found))
    missing = dict.fromkeys(("avx2", "avx512", "neon"), "this CPU or its operating system lacks it")
    why_not = why_not or "the GPU library is for another kind of GPU"
    missing["cuda"] = "it needs Linux" if sys.platform == "darwin" else why_not
    missing["metal"] = why_not if sys.platform == "darwin" else "it needs a Mac with Apple silicon"
    for backend in (*isas, *(kind for kind, _, _ in found)):
        missing.pop(backend, None)
    return Info(__version__, isas, config.isa, config.threads, config.device, gpus, missing)
