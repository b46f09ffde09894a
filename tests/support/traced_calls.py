"""One call of each kind that PyTorch and JAX can trace, beside the same in their own functions.

Each takes a namespace and an array of shape (rows, 32), and returns a tuple of arrays.
"""

import numpy as np
import scipy.linalg

SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], 32)


def round_trip(ns, x, name, **options):
    q = ns.quantize(x, name, **options)
    return q.codes, q.scales, ns.dequantize(q, x.dtype)


DIFFERENTIABLE = {
    "fwht": lambda ns, x: (ns.fwht(x, norm="ortho", signs=SIGNS),),
    "ifwht": lambda ns, x: (ns.ifwht(x.T, 48, 0, block=12, scale=x.shape[0] ** -0.5),),
    "learnt signs": lambda ns, x: (ns.fwht(x, signs=x[0], scale=x[1, 1], order="sequency"),),
    "fwhtn": lambda ns, x: (ns.fwhtn(x, (8, 16), order="dyadic"),),
    "ifwhtn": lambda ns, x: (ns.ifwhtn(x, axes=[-1], dtype=np.float64),),
    "max": lambda ns, x: (
        ns.max(x, 1),
        ns.min(x),
        ns.nanmax(x, (0, 1), keepdims=True),
        ns.nanmin(x, 0),
    ),
    "minmax": lambda ns, x: (*ns.minmax(x, 0, skipna=True), ns.absmax(x, -1)),
    "with index": lambda ns, x: (*ns.max_with_index(x, 0), *ns.min_with_index(x, keepdims=True)),
    "top_k": lambda ns, x: (*ns.top_k(x, 3), *ns.top_k(x, 2, axis=None, mode="smallest")),
    "astype": lambda ns, x: (
        ns.astype(x.T, x.dtype, saturate=True),
        ns.astype(x, np.float64, order="F"),
    ),
}
OTHERS = {
    "indices": lambda ns, x: (
        ns.argmax(x, 1),
        ns.nanargmin(x),
        ns.argabsmax(x, 0),
        *ns.argminmax(x, (0, 1)),
    ),
    "integers": lambda ns, x: (ns.fwht(ns.astype(x * 9, "i2")),),
    "int8": lambda ns, x: round_trip(ns, x, "int8", rotate=32, signs=SIGNS),
    "mxfp4": lambda ns, x: round_trip(ns, x, "mxfp4", swizzle=True, scale_rule="even"),
    "nvfp4": lambda ns, x: round_trip(ns, x, "nvfp4", rotate=8, matrix=-scipy.linalg.hadamard(4)),
    "given scale": lambda ns, x: round_trip(ns, x, "nvfp4", global_scale=0.01),
    "sign": lambda ns, x: round_trip(ns, x, "sign"),
}
CALLS = DIFFERENTIABLE | OTHERS


def values(*shape):
    return np.random.default_rng(shape).standard_normal(shape)
