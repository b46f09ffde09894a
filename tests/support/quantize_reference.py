"""The quantised formats from their definitions: a code is the nearest entry of a table of values,
and a scale is found by comparing numbers. Nothing here works on the bits of a float."""

import dataclasses

import ml_dtypes
import numpy as np

import fastkern as fk
from support import hadamard_reference
from support.arrays import assert_same, assert_same_bits

F32 = np.float32


def float_magnitudes(exponent_bits, mantissa_bits, bias):
    """The value of each code without a sign."""
    exponent, mantissa = np.divmod(
        np.arange(2 ** (exponent_bits + mantissa_bits)), 2**mantissa_bits
    )
    return (mantissa / 2**mantissa_bits + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)


E2M1 = float_magnitudes(2, 1, 1)
E4M3 = float_magnitudes(4, 3, 7)[:-1]  # The last code is NaN.


@dataclasses.dataclass
class Format:
    bits: int
    magnitudes: np.ndarray
    block: int | None
    is_integer: bool = False


FORMATS = {
    "int8": Format(8, np.arange(128.0), None, is_integer=True),
    "int4": Format(4, np.arange(8.0), 128, is_integer=True),
    "fp8": Format(8, E4M3, None),
    "mxfp8": Format(8, E4M3, 32),
    "mxfp4": Format(4, E2M1, 32),
    "nvfp4": Format(4, E2M1, 16),
    "sign": Format(1, None, 8),
}
MX_FORMATS = ["mxfp8", "mxfp4"]
FREE_BLOCK_FORMATS = ["int8", "int4", "fp8"]
SCALE_RULES = ["rceil", "floor", "even"]


def nearest(magnitudes, table):
    """The position of the nearest entry. Of two that are equally near, it is the even one."""
    middles = (table[:-1] + table[1:]) / 2
    low, high = (np.searchsorted(middles, magnitudes, side) for side in ("left", "right"))
    return np.where(low % 2 == 0, low, high)


def packed(codes, bits):
    groups = codes.reshape(*codes.shape[:-1], codes.shape[-1] * bits // 8, 8 // bits)
    return (groups % 2**bits << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def unpacked(codes, bits):
    groups = codes.view(np.uint8)[..., None] >> np.arange(0, 8, bits) & 2**bits - 1
    return groups.reshape(*codes.shape[:-1], codes.shape[-1] * 8 // bits)


def swizzled(scales):
    """Each tile of 128 rows and 4 columns is stored as 32 lines. Line i has the rows i, i + 32,
    i + 64 and i + 96."""
    rows = scales.reshape(int(np.prod(scales.shape[:-1])), scales.shape[-1])
    rows = np.pad(rows, ((0, -len(rows) % 128), (0, -rows.shape[1] % 4)))
    lines = [
        rows[top + line : top + 128 : 32, left : left + 4]
        for top in range(0, len(rows), 128)
        for left in range(0, rows.shape[1], 4)
        for line in range(32)
    ]
    return np.array(lines, np.uint8).ravel()


def power_of_two_exponents(peaks, table, rule):
    """A subnormal peak gets the least scale under every rule."""
    fractions, exponents = np.frexp(peaks.astype(np.float64))
    top_fraction, top_exponent = np.frexp(table[-1])
    if rule == "rceil":
        exponents += fractions > top_fraction
    elif rule == "even":
        spacing = np.ldexp(table[-1] - table[-2], -top_exponent)
        exponents += fractions >= 1 - spacing / 2
    return np.where(peaks == 0, -127, np.maximum(exponents - top_exponent, -127))


def scales_and_multipliers(peaks, name, rule, global_scale):
    table = FORMATS[name].magnitudes
    if name in MX_FORMATS:
        exponents = power_of_two_exponents(peaks, table, rule)
        return (exponents + 127).astype(np.uint8), (2.0**-exponents).astype(F32)
    ratios = peaks / F32(table[-1])
    if name == "nvfp4":
        codes = np.maximum(nearest(ratios / global_scale, E4M3), 8)  # No scale is subnormal.
        return codes.astype(np.uint8), 1 / global_scale / E4M3[codes].astype(F32)
    scales = np.maximum(ratios, np.finfo(F32).tiny)
    return scales, 1 / scales


def rotated(values, rotate, signs=None, matrix=None, *, inverse=False):
    if rotate is None or values.size == 0:
        return values
    return hadamard_reference.transform(
        values, norm="ortho", block=rotate, signs=signs, matrix=matrix, inverse=inverse
    )


@np.errstate(all="ignore")
def quantize(
    x,
    name,
    *,
    block=None,
    rotate=None,
    signs=None,
    matrix=None,
    scale_rule="rceil",
    global_scale=None,
    swizzle=False,
):
    form, values = FORMATS[name], rotated(x.astype(F32), rotate, signs, matrix)
    block = block or form.block or x.shape[-1]
    options = {"format": name, "block": block, "rotate": rotate, "signs": signs, "matrix": matrix}
    if name == "sign":
        return fk.Quantized(packed(values > 0, 1), np.empty((*x.shape[:-1], 0), F32), **options)
    blocks = values.reshape(*x.shape[:-1], x.shape[-1] // block, block).copy()
    is_nan = ~np.isfinite(blocks).all(-1)
    blocks[is_nan] = 0
    peaks = abs(blocks).max(-1)
    if name == "nvfp4" and global_scale is None:
        global_scale = max(peaks.max(initial=0) / F32(448 * 6), 2.0**-120)
    global_scale = None if global_scale is None else np.array(global_scale, F32)
    scales, multipliers = scales_and_multipliers(peaks, name, scale_rule, global_scale)
    scales[is_nan] = 255 if name in MX_FORMATS else 127 if name == "nvfp4" else np.nan
    products = (blocks * multipliers[..., None]).reshape(x.shape)
    codes, is_negative = nearest(abs(products), form.magnitudes), np.signbit(products)
    negated = -codes if form.is_integer else codes + 2 ** (form.bits - 1)
    codes = packed(np.where(is_negative, negated, codes), form.bits)
    return fk.Quantized(
        codes.view(np.int8) if name == "int8" else codes,
        swizzled(scales) if swizzle else scales,
        global_scale,
        swizzle=swizzle,
        **options,
    )


def float_values(codes, table, bits):
    magnitudes = np.append(table, np.nan)[codes % 2 ** (bits - 1)]
    return np.where(codes >> (bits - 1), -magnitudes, magnitudes).astype(F32)


@np.errstate(all="ignore")
def dequantize(q, dtype=F32):
    """The scales are not swizzled."""
    form = FORMATS[q.format]
    codes = unpacked(q.codes, form.bits)
    if q.format == "sign":
        values = (2 * codes - 1).astype(F32)
    else:
        scales = q.scales
        if q.format in MX_FORMATS:
            scales = np.where(scales == 255, np.nan, 2.0 ** (scales - 127.0)).astype(F32)
        elif q.format == "nvfp4":
            scales = float_values(scales, E4M3, 8) * F32(q.global_scale)
        integers = (codes - (codes >> (form.bits - 1) << form.bits)).astype(F32)
        items = integers if form.is_integer else float_values(codes, form.magnitudes, form.bits)
        values = items * scales.repeat(q.block or form.block or codes.shape[-1], -1)
    values = rotated(values, q.rotate, q.signs, q.matrix, inverse=True)
    top = F32(min(float(ml_dtypes.finfo(dtype).max), float(np.finfo(F32).max)))
    return values.clip(-top, top).astype(dtype)


def assert_same_parts(got, want):
    assert_same_bits(got.codes, want.codes)
    assert_same_bits(got.scales, want.scales)
    assert (got.global_scale is None) == (want.global_scale is None)
    if want.global_scale is not None:
        assert_same_bits(got.global_scale, want.global_scale)
    for option in ("format", "block", "rotate", "swizzle"):
        assert getattr(got, option) == getattr(want, option)


def assert_same_values(got, want):
    """Zeros have the same sign. A NaN's bits are not promised."""
    assert_same(got, want)
    is_number = want == want
    assert_same_bits(got[is_number], want[is_number])
