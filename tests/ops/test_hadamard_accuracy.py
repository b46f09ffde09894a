"""The error of transforms with a base matrix, against float64 and against plain float32 sums."""

import ml_dtypes
import numpy as np
import pytest
from support import hadamard_reference as oracle
from support.arrays import FLOATS

import fastkern as fk

# Tensor cores truncate their sums. By length, these are the relative errors of float32 that the
# first release had on them, on inputs like these.
TENSOR_CORE_ERRORS = {768: 1.2e-7, 14336: 2.2e-7, 11008: 7.2e-7, 10944: 2.1e-6}


def with_outliers(rng, shape, limits):
    return rng.standard_normal(shape) * np.where(rng.random(shape) < 0.002, 1000, 1)


def subnormal(rng, shape, limits):
    return rng.uniform(-1, 1, shape) * float(limits.smallest_normal)


def near_the_limit_of_float16(rng, shape, limits):
    return rng.choice([-1, 1], shape) * rng.uniform(60_000, 65_000, shape)


def plain_sums(x, base):
    """The stages, and then one running float32 sum for each row of the base matrix."""
    points = oracle.staged_sums(x.astype("f4").reshape(len(x), len(base), -1))
    sums = np.zeros_like(points)
    for column, entries in enumerate(base.T.astype("f4")):
        sums += entries[:, None] * points[:, column : column + 1]
    return sums.reshape(x.shape)


@pytest.mark.large
@pytest.mark.parametrize("draw", [with_outliers, subnormal, near_the_limit_of_float16])
@pytest.mark.parametrize(("length", "order"), [(768, 12), (14336, 28), (11008, 172), (10944, 684)])
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_error_is_no_larger_than_that_of_plain_sums(cpu_or_cuda, draw, length, order, dtype):
    shape, scale = (
        (60_000 // length, length),
        2.0**-10 if draw is near_the_limit_of_float16 else 2.0**-4,
    )
    x = draw(np.random.default_rng(0), shape, ml_dtypes.finfo(dtype)).astype(dtype)
    exact = oracle.transform(x.astype("f8"), scale=scale)
    plain = (plain_sums(x, fk.hadamard(order)) * np.float32(scale)).astype(dtype)
    ours, plain = (
        np.linalg.norm(y.astype("f8") - exact) for y in (cpu_or_cuda.fwht(x, scale=scale), plain)
    )
    bound = 1.02 * plain  # Equally good methods differ by this much on a sample.
    if fk.last_route().backend == "cuda":
        bound = max(bound, TENSOR_CORE_ERRORS[length] * np.linalg.norm(exact))
    assert ours <= bound


@pytest.mark.parametrize("matrix", [None, "kronecker"])
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_an_infinity_or_a_nan_reaches_only_its_own_transform(cpu_or_cuda, matrix, dtype):
    x = np.zeros((5, 576), dtype)
    x[1, 7], x[3, 570] = np.inf, np.nan
    want = np.zeros(x.shape)
    want[1], want[3] = fk.hadamard(576, matrix=matrix)[:, 7] * np.inf, np.nan
    np.testing.assert_array_equal(cpu_or_cuda.fwht(x, matrix=matrix).astype("f8"), want)
