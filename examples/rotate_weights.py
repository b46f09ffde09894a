"""Show how a Hadamard rotation lowers the error of rounding a model's weights to 4 bits.

A rotation spreads each row's outliers over their neighbours, so the row's one scale fits better.
Needs the `examples` extra: pip install ".[examples]"
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, in which many models are stored)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

import fastkern as fk

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BLOCK = 128
ROW = "{:{width}}  {:>12}  {:>6}  {:>6}  {:8}{:>9}"


def rounding_error(weights: NDArray[Any]) -> float:
    """The relative error of integers from -7 to 7, with one scale per row."""
    scales = np.abs(weights).max(axis=1, keepdims=True) / 7
    scales[scales == 0] = 1
    error = np.round(weights / scales) * scales - weights
    return float(np.linalg.norm(error) / (np.linalg.norm(weights) or 1))


def matrix_names(tensors: Any) -> Iterator[str]:
    for name in tensors.keys():  # noqa: SIM118 (it is no dict)
        shape, dtype = tensors.get_slice(name).get_shape(), tensors.get_slice(name).get_dtype()
        is_matrix = len(shape) == 2 and all(shape) and dtype in ("F16", "BF16", "F32", "F64")
        if is_matrix and shape[1] % BLOCK == 0:
            yield name


def rotate_all(tensors: Any) -> None:
    names = list(matrix_names(tensors))
    width, total = max(map(len, names), default=6), 0.0
    print(ROW.format("matrix", "shape", "before", "after", "backend", "time", width=width))
    for name in names:
        weights = tensors.get_tensor(name).astype(np.float32)
        start = time.perf_counter()
        rotated = fk.fwht(weights, block=BLOCK, norm="ortho")
        seconds = time.perf_counter() - start
        total += seconds
        errors = (f"{rounding_error(w):.4f}" for w in (weights, rotated))
        shape, backend = "{} x {}".format(*weights.shape), fk.last_route().backend
        print(ROW.format(name, shape, *errors, backend, f"{seconds * 1e3:.2f} ms", width=width))
    print(f"Rotated {len(names)} matrices in {total * 1e3:.1f} ms.", end=" ")
    print(f"Only floating matrices whose rows are multiples of {BLOCK} long were taken.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help=f"a safetensors file (default: download {MODEL})")
    path = parser.parse_args().file
    try:
        tensors = safe_open(path or hf_hub_download(MODEL, "model.safetensors"), framework="numpy")
    except (OSError, SafetensorError) as error:
        parser.exit(1, f"cannot read {path or MODEL}: {error}\n")
    with tensors:
        rotate_all(tensors)


if __name__ == "__main__":
    main()
