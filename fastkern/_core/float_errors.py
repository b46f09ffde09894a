"""Reports a kernel's floating-point errors as `numpy.errstate` asks.

Each function has NumPy itself make the same error, since NumPy 1.26 has no C function for this.
A partial adds no Python frame, so a warning names the line that called fastkern.
"""

from functools import partial

import numpy as np

_HUGE = np.array([np.finfo(np.float64).max])

report_cast_overflow = partial(_HUGE.astype, np.float32)
report_invalid_cast = partial(np.array([np.nan]).astype, np.int32)
report_sum_overflow = partial(np.add, _HUGE, _HUGE)
