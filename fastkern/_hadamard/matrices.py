"""The Hadamard matrices H_m for lengths m * 2**k: which exist, and how they are built."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import combinations
from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix = NDArray[np.int8]

MAX_ORDER = 1024

# The first rows of Williamson's four symmetric circulants, up to their middle. These are the
# matrices that MLX, fast-hadamard-transform and QuaRot use, so rotated weights interchange.
_WILLIAMSON_ROWS = {
    20: "+-- +-- ++- +-+",
    28: "+--- ++-- +-+- +--+",
    52: "+-+--++ +---+++ ++-+--+ +----+-",
    116: "++--+--+-+++-++ ++++-++-+---+++ +-+---++--+-+++ +++---++--+-+--",
    156: "+++--+-+-----+--++-- ++++---+--++----+-+- +++--++-+---+-+--+-- +---++-+-+-----+++-+",
    172: "+---++--++++-+-+++-++- ++-++++++----+-+--++-+ "
    "+++-+-++--+-+-++++-+-- ++---++++-+--+--++----",
}

_SYLVESTER = np.array([[1, 1], [1, -1]], np.int8)


def _is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, isqrt(number) + 1))


def _circulant(first_row: Matrix) -> Matrix:
    places = np.arange(len(first_row))
    return first_row.take(places - places[:, None])


def _bordered_residues(prime: int) -> Matrix:
    """The quadratic character of column minus row, inside a border of ones with a zero corner."""
    character = np.full(prime, -1, np.int8)
    character[np.arange(prime) ** 2 % prime] = 1
    matrix = np.pad(_circulant(character), (1, 0), constant_values=1)
    np.fill_diagonal(matrix, 0)
    return matrix


def _paley_first(prime: int) -> Matrix:
    matrix = -_bordered_residues(prime)
    matrix[:, 0] = 1
    np.fill_diagonal(matrix, 1)
    return matrix


def _paley_second(prime: int) -> Matrix:
    conference, one = _bordered_residues(prime), np.eye(prime + 1, dtype=np.int8)
    return np.block([[conference + one, conference - one], [conference - one, -conference - one]])


def _interleaved_twelve() -> Matrix:
    return _paley_second(5).reshape(2, 6, 2, 6).transpose(1, 0, 3, 2).reshape(12, 12)


def _doubled_twenty() -> Matrix:
    return np.kron(_SYLVESTER, _paley_first(19)).astype(np.int8)


def _williamson(order: int) -> Matrix:
    rows = (half + half[:0:-1] for half in _WILLIAMSON_ROWS[order].split())
    a, b, c, d = (
        _circulant(np.array([1 if s == "+" else -1 for s in row], np.int8)) for row in rows
    )
    return np.block([[a, b, c, d], [-b, a, -d, c], [-c, d, a, -b], [-d, -c, b, a]])


@cache
def _construction(order: int, quarot: bool) -> Callable[[], Matrix] | None:
    if order == 12 and not quarot:
        return _interleaved_twelve
    if order == 40 and quarot:
        return _doubled_twenty
    if order in _WILLIAMSON_ROWS and (order > 28 or not quarot):
        return partial(_williamson, order)
    if _is_prime(order - 1):
        return partial(_paley_first, order - 1)
    if order % 8 == 4 and _is_prime(order // 2 - 1):
        return partial(_paley_second, order // 2 - 1)
    return None


def _base_order(length: int, quarot: bool) -> int | None:
    """The m of a length: the smallest that can be built, except that QuaRot prefers 40 to 20."""
    odd = length // (length & -length)
    if odd == 1:
        return 1
    order = 40 if quarot and odd == 5 and length % 40 == 0 else 4 * odd
    while order <= MAX_ORDER and length % order == 0:
        if _construction(order, quarot):
            return order
        order *= 2
    return None


def _nearest_lengths(length: int) -> tuple[int, int]:
    """The largest divisor of `length` that has a matrix, and the next length that has one."""
    power = length & -length
    odds = range(1, MAX_ORDER // 4, 2)
    block = max(
        odd * power for odd in odds if length % odd == 0 and _base_order(odd * power, False)
    )
    orders = [order for order in range(4, MAX_ORDER + 1, 4) if _construction(order, False)]
    return block, min(order << ((length - 1) // order).bit_length() for order in orders)


def length_error(name: str, extent: int, block: int) -> ValueError:
    """For an axis of `extent` items, in blocks unless `block` is 0, whose length has no matrix."""
    length = block or extent
    divisor, padded = _nearest_lengths(length)
    if block:
        block = divisor if divisor > 1 and extent % divisor == 0 else padded
        padding = f" and n={extent + -extent % block}" if extent % block else ""
        advice = f"use block={block}{padding}"
    elif name == "hadamard":
        advice = f"the next is {padded}"
    elif name.endswith("n"):
        blocks = f", or give that axis to {name[:-1]} with block={divisor}" if divisor > 1 else ""
        advice = f"pad to {padded} with s{blocks}"
    else:
        advice = f"use block={divisor}, or " * (divisor > 1) + f"pad with n={padded}"
    return ValueError(f"{name} has no Hadamard matrix of length {length}; {advice}")


def order_error(length: int, is_block: bool) -> ValueError:
    natural = "use order='natural', or " if _base_order(length, False) else ""
    power = "choose a block that is one" if is_block else f"pad to {1 << length.bit_length()}"
    return ValueError(
        f"sequency and dyadic order need a power of two, not a length of {length}; {natural}{power}"
    )


def _pack(matrix: Matrix) -> bytes:
    """The packed signs of an fk_base_matrix, as src/core/bit_formats.h defines them."""
    negative = np.pad(matrix < 0, ((0, 0), (0, -len(matrix) % 4))).reshape(len(matrix), -1, 4)
    bits = np.concatenate([negative[..., 1:] ^ negative[..., :1], negative[..., :1]], axis=-1)
    return np.packbits(bits, axis=-1, bitorder="little").tobytes()


@cache
def _built(order: int, quarot: bool, inverse: bool) -> bytes:
    build = _construction(order, quarot)
    assert build is not None
    return _pack(build().T if inverse else build())


@lru_cache(maxsize=256)
def built_in(length: int, quarot: bool, inverse: bool) -> tuple[int, bytes] | None:
    """The order and packed signs of a length's H_m, or of its transpose. None if there is none.

    The length is no power of two.
    """
    order = _base_order(length, quarot)
    return None if order is None else (order, _built(order, quarot, inverse))


@lru_cache(maxsize=8)
def _checked(entries: bytes, order: int, inverse: bool) -> bytes:
    matrix = np.frombuffer(entries, np.int8).reshape(order, order)
    # Rows are orthogonal if half of their entries differ. A product would use BLAS's threads, whose
    # locks a fork can leave held.
    rows = [int.from_bytes(row.tobytes(), "big") for row in np.packbits(matrix < 0, axis=1)]
    for first, second in combinations(range(order), 2):
        if 2 * (rows[first] ^ rows[second]).bit_count() != order:
            raise ValueError(
                f"matrix is not Hadamard: rows {first} and {second} are not orthogonal"
            )
    return _pack(matrix.T if inverse else matrix)


def check_shape(shape: tuple[int, ...] | None) -> None:
    """A shape of None is not known yet."""
    if shape is not None and not (len(shape) == 2 and 1 <= shape[0] == shape[1] <= MAX_ORDER):
        raise ValueError(f"matrix must be square, of order 1 to {MAX_ORDER}, not of shape {shape}")


def from_user(given: NDArray[Any], length: int, inverse: bool) -> tuple[int, bytes]:
    """The order and packed signs of the user's own H_m, or of its transpose."""
    check_shape(given.shape)
    if given.dtype.kind in "SU" or not np.all((given == 1) | (given == -1)):
        raise ValueError("matrix is not Hadamard: every entry must be 1 or -1")
    order = len(given)
    if length % order or (length // order).bit_count() != 1:
        raise ValueError(
            f"a matrix of order {order} needs a length of {order} * 2**k, not {length}"
        )
    entries = np.where(given == 1, np.int8(1), np.int8(-1))
    return order, _checked(entries.tobytes(), order, inverse)


def dense_base(length: int, matrix: Any) -> Matrix:
    """H_m itself, for a length and a `matrix` argument that a transform has accepted."""
    if matrix is not None and not isinstance(matrix, str):
        return np.asarray(matrix).astype(np.int8)
    quarot = matrix is not None
    order = _base_order(length, quarot) if length & (length - 1) else None
    construct = _construction(order, quarot) if order else None
    return construct() if construct else np.ones((1, 1), np.int8)
