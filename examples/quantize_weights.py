"""Quantise a model's weights, compare the formats' errors, and store the result.

Needs the `examples` extra: pip install ".[examples]"
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, in which many models are stored)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from tqdm import tqdm

import fastkern as fk

MODEL = "HuggingFaceTB/SmolLM2-135M"
FORMATS = ["int8", "int4", "fp8", "mxfp8", "mxfp4", "nvfp4", "sign"]
# This is the length of the rotation and of int4's block. It divides the widths of most models.
WIDTH = 64
FLOATS = ("F16", "BF16", "F32", "F64")
OTHER_READABLE_DTYPES = ("BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "C64")
PARTS = ("codes", "scales", "global_scale")


def options_for(format: str, rotate: int | None) -> dict[str, Any]:
    return {"format": format, "rotate": rotate, "block": WIDTH if format == "int4" else None}


def row_products(a: NDArray[np.float32], b: NDArray[np.float32]) -> Any:
    return np.einsum("ij,ij->i", a, b)


def squared_error(q: fk.Quantized, weights: NDArray[np.float32]) -> float:
    decoded = fk.dequantize(q)
    if q.format == "sign":  # It stores no scales, so each row gets the one that fits best.
        decoded *= row_products(decoded, weights)[:, None] / weights.shape[1]
    decoded -= weights
    return float(row_products(decoded, decoded).sum(dtype=float))


def find_matrices(tensors: Any) -> list[str]:
    """The names of the tensors to quantise. The others are stored as they are."""
    matrices = []
    for name in tensors.keys():  # noqa: SIM118 (it is no dict)
        shape, dtype = tensors.get_slice(name).get_shape(), tensors.get_slice(name).get_dtype()
        if dtype not in FLOATS + OTHER_READABLE_DTYPES:
            raise ValueError(f"safetensors cannot give the {dtype} tensor {name!r} to NumPy")
        if dtype in FLOATS and len(shape) == 2 and all(shape) and shape[1] % WIDTH == 0:
            matrices.append(name)
    if not matrices:
        raise ValueError(f"it has no floating matrix whose rows are a multiple of {WIDTH} long")
    return matrices


def compare_formats(tensors: Any, matrices: list[str]) -> None:
    errors: Counter[Any] = Counter()
    seconds: Counter[Any] = Counter()
    count, total = 0, 0.0
    for name in tqdm(matrices, "Comparing", unit="tensor"):
        weights = tensors.get_tensor(name)
        exact = fk.astype(weights, np.float32)
        count, total = count + exact.size, total + row_products(exact, exact).sum(dtype=float)
        for format in FORMATS:
            for rotate in (None, WIDTH):
                start = time.perf_counter()
                q = fk.quantize(weights, **options_for(format, rotate))
                seconds[format, rotate] += time.perf_counter() - start
                errors[format, rotate] += squared_error(q, exact)
    print(f"{len(matrices)} matrices, with {count:,} weights, on {fk.last_route().backend}")
    print(f"{'format':8}{'error':>10}{'rotated':>10}{'time':>12}{'rotated':>12}")
    for format in FORMATS:
        keys = [(format, None), (format, WIDTH)]
        cells = [f"{(errors[key] / (total or 1)) ** 0.5:10.4f}" for key in keys]
        cells += [f"{seconds[key] * 1e3:9.1f} ms" for key in keys]
        print(f"{format:8}{''.join(cells)}")


def write(tensors: Any, matrices: list[str], options: dict[str, Any], path: Path) -> None:
    """Only one tensor at a time is in memory at its full size."""
    stored = {}
    for name in tqdm(tensors.keys(), "Writing", unit="tensor"):
        if name not in matrices:
            stored[f"plain/{name}"] = tensors.get_tensor(name)
            continue
        q = fk.quantize(tensors.get_tensor(name), **options)
        parts = {f"{part}/{name}": getattr(q, part) for part in PARTS}
        stored |= {key: array for key, array in parts.items() if array is not None}
    save_file(stored, path, metadata={"options": json.dumps(options)})


def read(stored: Any, name: str) -> fk.Quantized:
    keys = {f"{part}/{name}" for part in PARTS}.intersection(stored.keys())
    parts = {key.partition("/")[0]: stored.get_tensor(key) for key in keys}
    return fk.Quantized(**parts, **json.loads(stored.metadata()["options"]))


def check_stored(tensors: Any, matrices: list[str], options: dict[str, Any], path: Path) -> None:
    with safe_open(path, framework="numpy") as stored:
        for name in matrices:
            want = fk.dequantize(fk.quantize(tensors.get_tensor(name), **options))
            assert np.array_equal(fk.dequantize(read(stored, name)), want, equal_nan=True)
    size = path.stat().st_size / 1e6
    print(f"Wrote {size:.1f} MB of rotated {options['format']}, and read the same values back.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help=f"a safetensors file (default: download {MODEL})")
    parser.add_argument("--format", choices=FORMATS, default="mxfp4", help="the format to store")
    parser.add_argument("--output", type=Path, help="a new file (default: a temporary one)")
    given = parser.parse_args()
    if given.output and (given.output.exists() or not given.output.parent.is_dir()):
        parser.error(f"--output must name a new file in an existing folder, not {given.output}")
    try:
        tensors = safe_open(given.file or hf_hub_download(MODEL, "model.safetensors"), "numpy")
        matrices = find_matrices(tensors)
    except (OSError, SafetensorError, ValueError) as error:
        parser.exit(1, f"cannot read {given.file or MODEL}: {error}\n")
    with tensors, tempfile.TemporaryDirectory() as folder:
        compare_formats(tensors, matrices)
        path = given.output or Path(folder, "quantized.safetensors")
        options = options_for(given.format, WIDTH)
        write(tensors, matrices, options, path)
        check_stored(tensors, matrices, options, path)


if __name__ == "__main__":
    main()
