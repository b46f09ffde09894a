import hashlib

import numpy as np
import pytest
import scipy.linalg

import fastkern as fk

# SHA-256 of the int8 entries, from a separate construction. A changed matrix would no longer undo
# the rotations of weights that users have stored.
DIGESTS = {
    (12, None): "862ec4fbae3ba2a8",
    (20, None): "9fb6a69379ab64f7",
    (28, None): "43bce2e98e9fcf6e",
    (12, "quarot"): "67507aecbe2abee5",
    (20, "quarot"): "f54960fecf1ccf70",
    (28, "quarot"): "a6cb994c78f9acd4",
    (40, "quarot"): "b36c95bcae918f98",
    (36, None): "d674d8240e6b622b",
    (52, None): "9ee082772819b105",
    (60, None): "091e76fba0aef583",
    (108, None): "690a34c6c9ed2f0e",
    (116, None): "e35aecfbc1d95799",
    (140, None): "b9ff01506ffe4db5",
    (148, None): "7f4a5762e56c69f5",
    (156, None): "99a1b852ce559ffd",
    (172, None): "378ef12c7cc31f3e",
    (200, None): "6e9c325c8e916f41",
    (428, None): "ef70858240de41ba",
    (144, "kronecker"): "87d0b42565c909f2",
    (240, "kronecker"): "7a48fd8c16461543",
    (924, None): "fbd6a3e6e7a26c67",
}


@pytest.mark.parametrize(("order", "matrix"), DIGESTS)
def test_base_matrices_are_hadamard_and_never_change(isa, order, matrix):
    h = isa.hadamard(order, np.int8, matrix=matrix)
    assert np.array_equal(h.astype(float) @ h.T, order * np.eye(order))
    assert hashlib.sha256(h.tobytes()).hexdigest()[:16] == DIGESTS[order, matrix]


def test_a_longer_length_is_the_kronecker_product_with_the_base_outside(isa):
    assert np.array_equal(isa.hadamard(160), np.kron(fk.hadamard(20), scipy.linalg.hadamard(8)))


@pytest.mark.parametrize("dtype", [int, np.int8, np.float16, complex, object])
@pytest.mark.parametrize("order", [1, 2, 64])
def test_hadamard_matches_scipy(isa, order, dtype):
    got, want = isa.hadamard(order, dtype), scipy.linalg.hadamard(order, dtype)
    assert got.dtype == want.dtype
    assert np.array_equal(got, want)


def test_row_i_of_sequency_order_changes_sign_i_times(isa):
    walsh = isa.hadamard(2048, np.int8, order="sequency")
    assert np.array_equal((np.diff(walsh) != 0).sum(axis=1), np.arange(2048))


def test_dyadic_rows_are_products_of_square_waves(isa):
    waves = [np.resize(np.repeat([1, -1], 8 >> bit), 16) for bit in range(4)]
    for i, row in enumerate(isa.hadamard(16, order="dyadic")):
        factors = [wave for bit, wave in enumerate(waves) if i >> bit & 1]
        assert np.array_equal(row, np.prod([np.ones(16), *factors], axis=0))


@pytest.mark.parametrize(("order", "message"), [(0, "at least 1"), (6, "the next order, 8")])
def test_hadamard_refuses_orders_that_it_cannot_build(order, message):
    with pytest.raises(ValueError, match=message):
        fk.hadamard(order)
