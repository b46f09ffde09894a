"""The Hadamard matrices H_m for lengths m * 2**k: which exist, and how they are built."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import combinations
from math import isqrt, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkern._hadamard.rules import entries_per_byte

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix = NDArray[np.int8]

MAX_ORDER = 1024
NAMES = ("quarot", "kronecker")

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

# The Turyn-type sequences with which Kharaghani and Tayfeh-Rezaie found order 428, in 2005.
_TURYN_SEQUENCES = (
    "+++-+-++-----+++--++--+-+++-+--+--++",
    "+++-+--+-+++---+-++-+-++++++--+-++-+",
    "+++-+-++++--+-+++-+++--++-++++---+--",
    "+++-+---+------++-++++--++-+-++++-+",
)

_SYLVESTER = np.array([[1, 1], [1, -1]], np.int8)


def _is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, isqrt(number) + 1))


def _signs_of(text: str) -> Matrix:
    return np.array([1 if sign == "+" else -1 for sign in text], np.int8)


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
    a, b, c, d = (_circulant(_signs_of(row)) for row in rows)
    return np.block([[a, b, c, d], [-b, a, -d, c], [-c, d, a, -b], [-d, -c, b, a]])


def _goethals_seidel_428() -> Matrix:
    """The four sequences, joined in four ways, are the first rows of circulants of order 107."""
    x, y, z, w = map(_signs_of, _TURYN_SEQUENCES)
    joined = ((z, w, x), (-z, w, y), (-z, -w, x), (-z, w, -y))
    a, *others = (_circulant(np.concatenate(parts)) for parts in joined)
    b, c, d = (block[:, ::-1] for block in others)
    bt, ct, dt = (block.T[:, ::-1] for block in others)
    return np.block([[a, b, c, d], [-b, a, dt, -ct], [-c, -dt, a, bt], [-d, ct, -bt, a]])


@cache
def _construction(order: int, quarot: bool) -> Callable[[], Matrix] | None:
    if order == 12 and not quarot:
        return _interleaved_twelve
    if order == 40 and quarot:
        return _doubled_twenty
    if order == 428:
        return _goethals_seidel_428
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


@lru_cache(maxsize=1 << 16)
def _kronecker_orders(length: int) -> tuple[int, ...] | None:
    """The rising orders of default base matrices that leave only a power of two of the length. Of
    all such tuples it has the least sum, and then comes first."""
    power = length & -length
    if power == length:
        return ()
    choices = []
    for odd in range(3, MAX_ORDER // 4, 2):
        order = _base_order(odd * power, False) if length % odd == 0 else None
        if order and (others := _kronecker_orders(length // order)) is not None:
            choices.append(tuple(sorted((order, *others))))
    return min(choices, key=lambda orders: (sum(orders), orders), default=None)


def _factor_orders(length: int, name: str | None) -> tuple[int, ...] | None:
    """The orders of the Kronecker factors of a length's H_m, from the outermost on."""
    if name == "kronecker":
        return _kronecker_orders(length)
    order = _base_order(length, name == "quarot")
    return None if order is None else (order,)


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
    if name.endswith("quantize"):
        advice = f"use rotate={divisor}" if divisor > 1 else f"pad the rows for rotate={padded}"
    elif block:
        block = divisor if divisor > 1 and extent % divisor == 0 else padded
        padding = f" and n={extent + -extent % block}" if extent % block else ""
        advice = f"use block={block}{padding}"
    elif name == "hadamard":
        advice = f"use the next order, {padded}"
    elif name.endswith("n"):
        blocks = f", or give that axis to {name[:-1]} with block={divisor}" if divisor > 1 else ""
        advice = f"pad to {padded} with s{blocks}"
    else:
        advice = f"use block={divisor}, or " * (divisor > 1) + f"pad with n={padded}"
    if _kronecker_orders(length):
        advice = f'pass matrix="kronecker", or {advice}'
    return ValueError(f"{name} has no Hadamard matrix of length {length}; {advice}")


def order_error(length: int, is_block: bool) -> ValueError:
    natural = "use order='natural', or " if _base_order(length, False) else ""
    power = "choose a block that is one" if is_block else f"pad to {1 << length.bit_length()}"
    return ValueError(
        f"sequency and dyadic order need a power of two, not a length of {length}; {natural}{power}"
    )


def _pack(matrix: Matrix) -> bytes:
    """The packed signs of an fk_base_matrix, as src/core/bit_formats.h defines them."""
    order, group = len(matrix), entries_per_byte(len(matrix))
    negative = np.pad(matrix < 0, ((0, 0), (0, -order % group))).reshape(order, -1, group)
    negative[..., 1:] ^= negative[..., :1]
    return np.packbits(negative, axis=-1, bitorder="little").tobytes()


@cache
def _built(order: int, quarot: bool, inverse: bool) -> bytes:
    build = _construction(order, quarot)
    assert build is not None
    return _pack(build().T if inverse else build())


@lru_cache(maxsize=256)
def built_in(length: int, name: str | None, inverse: bool) -> tuple[tuple[int, bytes], ...] | None:
    """The order and packed signs of each factor of a length's H_m, or of its transpose, from the
    outermost on. None if the length, which is no power of two, has no such matrix."""
    orders = _factor_orders(length, name)
    if orders is None:
        return None
    return tuple((order, _built(order, name == "quarot", inverse)) for order in orders)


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


def power_of_two_part(length: int, matrix: Any) -> int:
    """The 2**k of a length m * 2**k, for a `matrix` argument that a transform has accepted."""
    is_users = matrix is not None and not isinstance(matrix, str)
    return length // (len(matrix) if is_users else prod(_factor_orders(length, matrix) or ()))
