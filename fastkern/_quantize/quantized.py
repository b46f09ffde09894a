"""The record that quantize returns and dequantize takes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    _Array_co = TypeVar("_Array_co", covariant=True, default=Any)
else:  # A TypeVar has a default only from Python 3.13 on.
    from typing import TypeVar

    _Array_co = TypeVar("_Array_co", covariant=True)


@dataclass(frozen=True, eq=False)
class Quantized(Generic[_Array_co]):
    """An array's codes and scales, with everything that decoding them needs.

    `quantize` returns one. It can also be built from another library's arrays, and `dequantize`
    then checks that its parts agree.

    Attributes
    ----------
    codes : array
        The encoded items: int8 for the format "int8", and otherwise uint8. The last axis is half as
        long as the input's for codes of 4 bits, and an eighth as long for "sign".
    scales : array
        One scale for each block: uint8 for "mxfp8", "mxfp4" and "nvfp4", and otherwise float32.
        For "sign", its last axis is empty. Swizzled scales have one axis.
    global_scale : array or None
        For "nvfp4", a float32 with no axes that multiplies every scale.
    format : str
        The name of the format. It has to be given.
    block : int or None
        The number of items that share a scale. None means the format's default.
    rotate : int or None
        The length of the rotation that was applied before encoding.
    signs : array or None
        The vector that multiplied the input before the rotation. `quantize` keeps a float32 copy.
    matrix : None, str or array
        The base matrix of the rotation, as in `fwht`.
    swizzle : bool
        Whether the scales are stored in tiles of 128 rows and 4 columns.

    See Also
    --------
    quantize : Makes one from an array.
    dequantize : Gives the array back.

    Examples
    --------
    The byte 0x72 holds the codes of 1 and 6, and the scale 128 stands for 2.

    >>> q = fk.Quantized(np.full(16, 0x72, np.uint8), np.uint8([128]), format="mxfp4")
    >>> fk.dequantize(q)[:4]
    array([ 2., 12.,  2., 12.], dtype=float32)
    """

    codes: _Array_co
    scales: _Array_co
    global_scale: Any = None
    format: str = ""
    block: int | None = None
    rotate: int | None = None
    signs: Any = None
    matrix: Any = None
    swizzle: bool = False
