"""What the report measures."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastkern as fk
from fastkern._cli.report import peers

Function = Callable[[Any, Any], Any]


@cache
def _normal_values() -> NDArray[np.float32]:
    """Every input is made from these, since drawing fresh ones would take a tenth of the run."""
    return np.random.default_rng(0).standard_normal(2**24, np.float32)


@dataclass(frozen=True)
class Operation:
    """Each function takes the input and a C-ordered `out`. Reductions ignore the latter."""

    name: str
    dtype: str
    shapes: list[tuple[int, ...]]
    limit: str
    numpy: Function
    fastkern: Function
    peers: Callable[[], dict[str, Function]]
    axes: tuple[int, ...] | None = None  # of the view that is the input
    out_dtype: str | None = None  # if it is not the input's

    def make_input(self, shape: tuple[int, ...]) -> NDArray[Any]:
        values = np.resize(_normal_values()[: math.prod(shape)], shape)
        scaled = values if np.dtype(self.dtype).kind == "f" else np.abs(values) * 40
        return scaled.astype(self.dtype).transpose(self.axes or range(len(shape)))


def size_label(shape: tuple[int, ...]) -> str:
    is_power = len(shape) == 1 and shape[0].bit_count() == 1
    return f"2^{int(math.log2(shape[0]))}" if is_power else "x".join(map(str, shape))


def _numpy_fwht(x: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    """NumPy has no Hadamard transform, so this is what its users write: one sweep per stage."""
    out[...] = x
    for stage in range(x.shape[-1].bit_length() - 1):
        low, high = out.reshape(-1, 2, 1 << stage).swapaxes(0, 1)
        difference = low - high
        low += high
        high[...] = difference
    return out


def _transform(name: str, shapes: list[tuple[int, ...]]) -> Operation:
    return Operation(
        name,
        "float32",
        shapes,
        "copy",
        _numpy_fwht,
        lambda x, out: fk.fwht(x, out=out),
        peers.transforms,
    )


def _argmax(name: str, shapes: list[tuple[int, ...]]) -> Operation:
    return Operation(
        name,
        "float32",
        shapes,
        "read",
        lambda x, _: x.argmax(-1),
        lambda x, _: fk.argmax(x, -1),
        peers.argmaxes,
    )


def _numpy_top_values(k: int, x: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    best = np.take_along_axis(x, np.argpartition(x, -k)[:, -k:], -1)
    return np.sort(best)[:, ::-1]


def _top_k(name: str, k: int, shapes: list[tuple[int, ...]]) -> Operation:
    """Each contender finds indices too. Only values are compared, since only fastkern has a rule
    for ties."""
    return Operation(
        name,
        "float32",
        shapes,
        "read",
        partial(_numpy_top_values, k),
        lambda x, _: fk.top_k(x, k).values,
        partial(peers.top_values, k),
    )


def _numpy_mxfp4(rotate: int | None, x: NDArray[Any], out: NDArray[Any]) -> tuple[Any, Any]:
    """NumPy has no such function, so this is what its users write."""
    if rotate:
        x = _numpy_fwht(x.reshape(-1, rotate), out.reshape(-1, rotate)) * np.float32(rotate**-0.5)
    blocks = x.reshape(len(out), -1, 32)
    fractions, exponents = np.frexp(np.abs(blocks).max(-1))
    exponents += (fractions > 0.75) - 3  # The largest code, 6, is 0.75 times 2**3.
    scaled = np.abs(np.ldexp(blocks, -exponents[..., None]))
    rounded = np.minimum(
        np.rint(2 * scaled), np.minimum(np.rint(scaled) + 2, np.rint(scaled / 2) + 4)
    )
    codes = (rounded.astype(np.uint8) + np.signbit(blocks) * np.uint8(8)).reshape(len(out), -1)
    return codes[:, ::2] | codes[:, 1::2] << 4, (exponents + 127).astype(np.uint8)


def _mxfp4(name: str, rotate: int | None, shapes: list[tuple[int, ...]]) -> Operation:
    """torchao has no rotation whose rounding would give the same bytes."""

    def by_fastkern(x: Any, _: Any) -> tuple[Any, Any]:
        q = fk.quantize(x, "mxfp4", rotate=rotate)
        return q.codes, q.scales

    rivals = dict if rotate else peers.mxfp4_encoders
    return Operation(
        name, "float32", shapes, "read", partial(_numpy_mxfp4, rotate), by_fastkern, rivals
    )


def _copy_by(library: Any, x: Any, out: Any) -> Any:
    library.copyto(out, x)
    return out


def _copy(name: str, dtype: str, shapes: list[tuple[int, ...]], axes: tuple[int, ...]) -> Operation:
    return Operation(
        name,
        dtype,
        shapes,
        "copy",
        partial(_copy_by, np),
        partial(_copy_by, fk),
        partial(peers.copies, len(axes)),
        axes,
    )


def _cast(
    name: str, dtypes: tuple[str, str], shapes: list[tuple[int, ...]], axes: tuple[int, ...]
) -> Operation:
    return replace(_copy(name, dtypes[0], shapes, axes), peers=peers.casts, out_dtype=dtypes[1])


def operations() -> Iterator[Operation]:
    squares: list[tuple[int, ...]] = [(side, side) for side in (512, 1024, 2048, 4096)]
    yield _transform("fwht, one float32 vector", [(2**k,) for k in (10, 14, 17, 20, 22, 24)])
    yield _transform("fwht, float32 rows of 4096", [(rows, 4096) for rows in (16, 256, 2048)])
    yield _argmax("argmax, one float32 vector", [(2**k,) for k in (12, 16, 20, 24)])
    yield _argmax("argmax, float32 rows of 10", [(2**k, 10) for k in (10, 15, 20)])
    for dtype in ("float16", "float32", "int32", "int64"):
        yield Operation(
            f"max with index, axis 0, {dtype}",
            dtype,
            squares,
            "read",
            lambda x, _: (x.max(0), x.argmax(0)),
            lambda x, _: fk.max_with_index(x, 0),
            peers.maxima_with_index,
        )
    yield _top_k("top 50, float32 rows of 151936", 50, [(rows, 151936) for rows in (1, 8, 64)])
    yield _top_k("top 8, float32 rows of 256", 8, [(rows, 256) for rows in (256, 16384)])
    weights: list[tuple[int, ...]] = [(rows, 4096) for rows in (16, 256, 2048)]
    yield _mxfp4("quantise float32 to mxfp4", None, weights)
    yield _mxfp4("rotate by 64 and quantise", 64, weights)
    yield _copy("transpose, float32", "float32", [(256, 256), (1000, 1000), (4096, 4096)], (1, 0))
    yield _copy(
        "CHW to HWC, uint8", "uint8", [(3, 224, 224), (3, 1080, 1920), (3, 2160, 3840)], (1, 2, 0)
    )
    yield _cast("cast, float32 to float16", ("f4", "f2"), [(2**k,) for k in (14, 20, 24)], (0,))
    yield _cast(
        "HWC uint8 to CHW float32", ("u1", "f4"), [(224, 224, 3), (1080, 1920, 3)], (2, 0, 1)
    )
