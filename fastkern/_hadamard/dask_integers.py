"""Exact integer sums across chunks. Each item is cut into limbs, a few bits each, whose transforms
cannot wrap in int64. The limbs' sums are then divided together, by long division."""

from typing import Any

import numpy as np


def limb_bits(growth: int) -> int:
    """`growth` is the length times the largest sign. One spare bit takes the carries."""
    bits = 62 - growth.bit_length()
    if bits < 1:
        raise ValueError(
            "an exact integer transform across chunks needs the length times the largest sign to "
            "be below 2**61; use a floating dtype"
        )
    return bits


def limbs_of(x: Any, bits: int) -> list[Any]:
    """The lowest first. Only the highest can be negative."""
    width = 8 * x.dtype.itemsize
    if width <= bits:
        return [x]
    x = x.astype(f"{x.dtype.kind}8")
    *lower, highest = range(0, width, bits)
    shifted = [x >> x.dtype.type(shift) for shift in (*lower, highest)]
    return [limb & x.dtype.type(2**bits - 1) for limb in shifted[:-1]] + shifted[-1:]


def floor_quotient(*limb_sums: Any, bits: int, divisor: int) -> Any:
    """Return the floor of the whole sums over the divisor, given one chunk of each limb's sums."""
    sums = list(limb_sums)
    for place in range(len(sums) - 1):
        carry, sums[place] = np.divmod(sums[place], 2**bits)
        sums[place + 1] = sums[place + 1] + carry
    quotient, remainder = np.divmod(sums.pop(), divisor)
    while sums:
        if (quotient << bits >> bits != quotient).any():
            raise ValueError("the transform has a result that int64 cannot hold; use dtype=float64")
        digit, remainder = np.divmod((remainder << bits) + sums.pop(), divisor)
        quotient = (quotient << bits) + digit
    return quotient
