"""Random arguments for quantize."""

import math

import numpy as np

from support.arrays import FLOAT8S, FLOATS, extremes, pick
from support.quantize_reference import FORMATS, FREE_BLOCK_FORMATS, MX_FORMATS, SCALE_RULES

BLOCKS = [None, None, 1, 2, 3, 6, 8, 16, 24, 32, 64, 96, 100, 128, 160, 254, 1024, 1026, 5001]
BASE_ROTATIONS = [(12, None), (20, None), (96, "quarot"), (768, None), (1152, "kronecker")]


def draw_options(rng, most_items):
    """Returns a format, its options and a length of the last axis."""
    name, options = pick(rng, list(FORMATS)), {}
    unit = FORMATS[name].block or 1
    if name in FREE_BLOCK_FORMATS and (block := pick(rng, BLOCKS)):
        unit = options["block"] = math.lcm(block, 2 if name == "int4" else 1)
    if rng.random() < 0.6:
        rotate = 2 ** int(rng.integers(pick(rng, [8, 8, 17])))
        if rng.random() < 0.15:
            rotate, options["matrix"] = pick(rng, BASE_ROTATIONS)
        if math.lcm(unit, rotate) <= most_items:
            unit, options["rotate"] = math.lcm(unit, rotate), rotate
        else:
            options.pop("matrix", None)
    length = unit * max(
        1, min(pick(rng, [1, 2, 3, 5, 8, 31, 100, 1001, 40_000]), most_items // unit)
    )
    if "rotate" in options and rng.random() < 0.4:
        options["signs"] = rng.choice(np.int8([-1, 1]), pick(rng, [length, options["rotate"]]))
    if name in MX_FORMATS:
        options["scale_rule"] = pick(rng, SCALE_RULES)
    if name == "nvfp4" and rng.random() < 0.5:
        options["global_scale"] = pick(rng, [0.002, 1.0, 3e-7, 2.0**-120, 1e38])
    if name in (*MX_FORMATS, "nvfp4"):
        options["swizzle"] = bool(rng.random() < 0.3)
    return name, options, length


def has_base_matrix(options):
    return options.get("rotate", 1).bit_count() != 1


@np.errstate(all="ignore")
def draw_values(rng, shape, options):
    """A base matrix may be summed in any order, so it gets small integers, whose sums are exact."""
    dtype = pick(rng, [*FLOATS[:3] * 3, FLOATS[3], FLOAT8S[0]])
    if has_base_matrix(options):
        return rng.integers(-3, 4, shape).astype(np.float32).astype(dtype)
    values, style = rng.standard_normal(shape), rng.integers(5)
    if style == 1:  # Many of these are ties.
        values = np.round(values * 8) / 4
    elif style == 2:
        values *= 2.0 ** rng.integers(-150, 128, (*shape[:-1], 1))
    elif style == 3:
        values *= rng.random(shape) < 0.02
    values = values.astype(dtype)
    if style == 4:
        strewn = rng.random(shape) < pick(rng, [0.0002, 0.02])
        values[strewn] = rng.choice(extremes(dtype), strewn.sum())
    return values
