"""Reports a kernel's floating-point errors as `numpy.errstate` asks.

Each function has NumPy itself make the same error, since NumPy 1.26 has no C function for this.
"""

import numpy as np

_HUGE = np.array([np.finfo(np.float64).max])
_NAN = np.array([np.nan])


def report_cast_overflow() -> None:
    _HUGE.astype(np.float32)


def report_invalid_cast() -> None:
    _NAN.astype(np.int32)


def report_sum_overflow() -> None:
    np.add(_HUGE, _HUGE)
