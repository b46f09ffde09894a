"""An integer result is exact, or is refused. Only an unscaled sum is modular."""

import numpy as np
import pytest
from support.arrays import assert_same
from support.backends import require_gpu

import fastkern as fk


def exact_mean(matrix, x):
    return (matrix.astype(object) @ x.astype(object)) // len(matrix)


@pytest.mark.parametrize(
    ("x", "spectrum_type", "result_type"),
    [
        (np.array([2**30, 0]), "i4", "i4"),
        (np.array([2**62, 0]), "i8", "i8"),
        (np.full(2**17, 30000, "i2"), "i8", "i4"),
        (np.array([-(2**63)] + [0] * 15), "i8", "i8"),
    ],
)
def test_inverse_gives_back_the_input(backend, x, spectrum_type, result_type):
    spectrum = backend.fwht(x, dtype=spectrum_type)
    assert_same(backend.ifwht(spectrum, dtype=result_type), x.astype(result_type))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("length", [1, 2, 12, 20, 64, 344])
def test_items_at_the_limits_of_their_type_give_exact_quotients(backend, dtype, length):
    limits, matrix = np.iinfo(dtype), fk.hadamard(length)
    worst = np.where(matrix[:4] > 0, limits.max, limits.min)
    x = np.concatenate([worst, ~worst, [[limits.min] * length]]).astype(dtype).T
    got = backend.fwht(x, axis=0, norm="forward", dtype=dtype)
    assert_same(got, exact_mean(matrix, x).astype(dtype))
    assert_same(backend.ifwht(x, axis=0, dtype=dtype), exact_mean(matrix.T, x).astype(dtype))


@pytest.mark.parametrize("spare_bits", [-1, 0, 1])
@pytest.mark.parametrize(("dtype", "bits"), [("i4", 31), ("i8", 63)])
def test_sums_on_both_sides_of_the_working_types_limit_are_exact(backend, dtype, bits, spare_bits):
    for value in (2 ** (bits - 4 - spare_bits), 2 ** (bits - 4 - spare_bits) - 1):
        x = np.array([[0] * 16, [value] * 16, [-value] * 16], dtype)
        assert backend.ifwht(x, dtype=dtype)[:, 0].tolist() == [0, value, -value]


@pytest.mark.parametrize(
    ("value", "source", "options"),
    [
        (2**31, "i8", {"dtype": "i4"}),
        (-(2**31) - 1, "i8", {"dtype": "i4"}),
        (2**62, "i8", {"dtype": "i4"}),
        (2**31, "u4", {"dtype": "i4"}),
        (2**63, "u8", {"dtype": "i8"}),
        (-(2**31), "i4", {"dtype": "i4", "signs": [-1] * 4}),
        (-(2**63), "i8", {"dtype": "i8", "signs": [-1] * 4}),
        (2**62, "i8", {"dtype": "i8", "signs": [2] * 4}),
        (-(2**63), "i8", {"dtype": "i8", "matrix": -fk.hadamard(4)}),
    ],
)
@pytest.mark.parametrize("direction", [("ifwht", None), ("fwht", "forward")], ids=str)
def test_result_that_its_type_lacks_is_refused_and_out_is_unchanged(
    backend, value, source, options, direction
):
    name, norm = direction
    x, out = np.ones((9000, 4), source), np.full((9000, 4), 7, options["dtype"])
    x[-1] = value
    with pytest.raises(ValueError, match=f"{name} has a result that int.. cannot hold"):
        getattr(backend, name)(x, norm=norm, out=out, **options)
    with pytest.raises(ValueError, match=r"^arrays\[1\].*cannot hold"):
        backend.batch(getattr(fk, name), [x[:1], x], norm=norm, out=[out[:1], None], **options)
    assert (out == 7).all()


def test_unscaled_sums_are_modular_in_int64_and_in_a_named_type(backend):
    assert backend.fwht(np.array([2**62, 2**62])).tolist() == [-(2**63), 0]
    assert backend.fwht(np.array([2**30, 2**30]), dtype="i4").tolist() == [-(2**31), 0]
    assert backend.fwht(np.array([2**63, 0], "u8"), dtype="i8").tolist() == [-(2**63)] * 2


def test_uint64_needs_to_fit_the_default_result(cpu):
    assert cpu.fwht(np.array([2**63 - 1, 0, 2**63], "u8"), n=2).tolist() == [2**63 - 1] * 2
    large = np.array([2**63, 0], "u8")
    for call in (
        lambda: fk.fwht(large),
        lambda: fk.fwhtn(large.astype(">u8")),
        lambda: fk.ifwht([2**63, 2**63], norm="forward"),
        lambda: fk.fwht([1, 0], signs=large),
    ):
        with pytest.raises(ValueError, match=f"cannot hold the uint64 value {2**63}"):
            call()


def test_wide_sums_past_their_limit_are_refused():
    with pytest.raises(ValueError, match=r"below 2\*\*31"):
        fk.ifwht([2**62, 0], signs=[2**30, 1], dtype="i8")
    assert fk.ifwht([4, 0], signs=[2**40, 1], dtype="i8").tolist() == [2**41, 2]


@pytest.mark.cuda
def test_cuda_needs_an_explicit_dtype_for_uint64():
    require_gpu()
    x = fk.to_device(np.array([2**63, 0], "u8"))
    with pytest.raises(TypeError, match="needs an explicit dtype"):
        fk.fwht(x)
    assert fk.fwht(x, dtype=float).to_numpy().tolist() == [2.0**63] * 2


@pytest.mark.parametrize(("dtype", "large"), [("i4", 2**30), ("i8", 2**62)])
@pytest.mark.cuda
def test_cuda_signs_are_measured_where_they_are(dtype, large):
    require_gpu()
    x, out = fk.to_device(np.full(2, large, dtype)), fk.to_device(np.full(2, 7, dtype))
    with pytest.raises(ValueError, match="cannot hold"):
        fk.ifwht(x, signs=fk.to_device(np.int8([2, 1])), dtype=dtype, out=out)
    assert out.to_numpy().tolist() == [7, 7]
    fk.ifwht(x, signs=fk.to_device(np.int8([-2, 1])), dtype=dtype, out=out)
    assert out.to_numpy().tolist() == [-2 * large, 0]
