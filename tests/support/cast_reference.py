"""What a cast has to give: NumPy's bits, and the documented rule where those vary by platform."""

import ml_dtypes
import numpy as np

from support.arrays import ALL_FLOATS, BFLOAT16, FLOAT8S, INTEGERS

REALS = [np.dtype(bool), *INTEGERS, *ALL_FLOATS]


def bits_of(a):
    return a.view(f"u{a.itemsize}")


def _float_to_integer(a, dtype, saturate):
    whole, limits = np.trunc(a.astype(np.float64)), np.iinfo(dtype)
    width = max(32, limits.bits)
    wraps = not saturate and a.dtype not in (BFLOAT16, *FLOAT8S)
    least = -(2 ** (width - 1)) if wraps else limits.min
    end = max(2 ** (width - 1), limits.max + 1) if wraps else limits.max + 1
    fits = (whole >= float(least)) & (whole < float(end))
    inside = np.where(fits, whole, 0)
    magnitude = np.abs(inside).astype(np.uint64)
    result = np.where(inside < 0, -magnitude, magnitude)
    result[~fits] = 2 ** (width - 1) * wraps
    result = result.astype(dtype)
    if saturate:
        result[~fits & (whole > 0)], result[~fits & (whole < 0)] = limits.max, limits.min
    return result, not saturate and not fits.all()


def _rounded_to_odd(a):
    """A float32 that a narrower float rounds as it would round the exact value. Before version 0.7,
    ml_dtypes rounds a wide source twice."""
    if a.dtype.kind != "f":  # Bits that a float64 would drop are gathered in the lowest that stays.
        negative, magnitude = a < 0, np.abs(a).astype(f"u{a.itemsize}").astype(np.uint64)
        sticky = (magnitude | (magnitude % 2048 + 2047)) // 2048 * 2048
        a = np.where(magnitude >> 53, sticky, magnitude) * np.where(negative, -1.0, 1.0)
    single = a.astype(np.float32)
    is_inexact = (single != a) & ~np.isnan(a)
    bits_of(single)[is_inexact & (np.abs(single) > np.abs(a))] -= 1
    bits_of(single)[is_inexact] |= 1
    return single


def _to_float(a, dtype, saturate):
    # A saturating cast to the same small dtype is a real cast, so a NaN loses its payload.
    is_recast = saturate and a.dtype == dtype and dtype.itemsize < 4
    is_wide = dtype in (BFLOAT16, *FLOAT8S) and a.itemsize > 2 and a.dtype != np.float32
    given = a.astype(np.float32) if is_recast else _rounded_to_odd(a) if is_wide else a
    result = given.astype(dtype)
    source, wide = a.astype(np.float64), result.astype(np.float64)
    is_beyond = ~np.isnan(source) & ~np.isfinite(wide)
    if saturate:
        result[is_beyond] = np.copysign(float(ml_dtypes.finfo(dtype).max), source[is_beyond])
    return result, not saturate and bool((is_beyond & np.isfinite(source)).any())


def cast(a, dtype, saturate=False):
    """Returns the result for an array in native byte order, and whether it reports an error."""
    with np.errstate(all="ignore"):
        if dtype in ALL_FLOATS:
            return _to_float(a, dtype, saturate)
        if a.dtype in ALL_FLOATS and dtype in INTEGERS:
            return _float_to_integer(a, dtype, saturate)
        if saturate and a.dtype in INTEGERS and dtype in INTEGERS:
            own, limits = np.iinfo(a.dtype), np.iinfo(dtype)
            a = np.clip(a, *np.array([max(own.min, limits.min), min(own.max, limits.max)], a.dtype))
        return a.astype(dtype), False


def hard_values(dtype):
    """Every value of a dtype of at most 16 bits. For a wider one: each rounding tie of each
    narrower float, with its neighbours, and the values around each power of two."""
    if dtype.kind == "b":
        return np.arange(300) % 3 == 0
    if dtype.itemsize <= 2:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    powers = 2.0 ** np.arange(-160, 130)
    ties = [powers, powers * (1 + 2.0**-24), powers * (1 + 3 * 2.0**-24), powers * (2 - 2.0**-24)]
    ties += [powers + 0.5, powers - 0.5, powers + 1, powers - 1, [0, np.inf, 1e300, 5e-324]]
    with np.errstate(all="ignore"):
        for narrow in (np.dtype("f2"), BFLOAT16, *FLOAT8S):
            steps = hard_values(narrow).astype(np.float64)
            steps = np.unique(steps[np.isfinite(steps) & (steps >= 0)])
            steps = np.append(steps, 2 * steps[-1] - steps[-2])
            ties.append((steps[1:] + steps[:-1]) / 2)
        centres = np.concatenate(ties)
        centres = np.concatenate([centres, -centres])
        if dtype.kind != "f":
            centres = _float_to_integer(centres, dtype, saturate=True)[0]
        centres = np.unique(bits_of(centres.astype(dtype)))
    payloads = np.random.default_rng(0).integers(0, 2**63, 2000).astype(centres.dtype)
    nans = payloads | bits_of(np.array(np.inf, f"f{dtype.itemsize}"))
    return np.concatenate([centres - 1, centres, centres + 1, payloads, nans]).view(dtype)
