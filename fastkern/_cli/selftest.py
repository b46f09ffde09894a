"""Checks every backend of this machine against the plain C kernels."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

import fastkern as fk
from fastkern._core import runtime
from fastkern._core.errors import GpuUnsupportedError
from fastkern._core.system import cpu_name

# A name, the call, and whether every backend but Metal has to give the same bits.
_Case = tuple[str, Callable[[], Any], bool]
_ORDERS: tuple[Literal["C", "F"], ...] = ("C", "F")
# Metal leaves the cases of these names to the CPU.
_NOT_ON_METAL = ("astype", "top_k", "skipna", "absmax", "quantize", "dequantize")


def _transforms(rng: np.random.Generator) -> Iterator[_Case]:
    for dtype in ("float16", "float32", "float64", "complex64", "int32"):
        for rows, length in ((37, 8), (5, 512), (1, 2**15), (3, 28 * 64)):
            x = (9 * rng.standard_normal((rows, length))).astype(dtype)
            name, is_exact = f"{dtype} {rows} x {length}", length % 7 != 0
            signs = rng.choice([-1, 1], length)
            yield f"fwht {name}", partial(fk.fwht, x, norm="ortho", signs=signs), is_exact
            yield f"ifwht {name}, axis 0", partial(fk.ifwht, x.T.copy(), axis=0), is_exact
        yield f"fwht {dtype}, sequency", partial(fk.fwht, x[:, :256], order="sequency"), True


def _reductions(rng: np.random.Generator) -> Iterator[_Case]:
    for dtype in ("bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"):
        for shape in ((300, 7), (33, 601)):
            a = rng.integers(-99, 99, shape).astype(dtype)  # with many ties
            if a.dtype.kind == "f":
                a[[5, 20], [3, 6]] = np.nan
            for function in (fk.max_with_index, fk.argmin, fk.nanargmax):
                for axis in (None, 0, 1):
                    yield (
                        f"{function.__name__} {dtype} {shape}, axis {axis}",
                        partial(function, a, axis),
                        True,
                    )


def _selections(rng: np.random.Generator) -> Iterator[_Case]:
    for dtype in ("uint8", "int32", "float16", "float32", "float64"):
        a = rng.integers(-999, 999, (70, 4001)).astype(dtype)
        if a.dtype.kind == "f":
            a[:, 5] = a[9] = np.nan
        for k, axis in ((3, 0), (20, 0), (40, 1), (5000, None)):
            yield f"top_k {dtype}, k {k}, axis {axis}", partial(fk.top_k, a, k, axis=axis), True
        yield f"skipna {dtype}", partial(fk.min_with_index, a, 1, skipna=True), True
        yield f"absmax {dtype}", partial(fk.absmax, a, 1), True


def _copies(rng: np.random.Generator) -> Iterator[_Case]:
    for dtype in ("uint8", "int16", "float32", "int64"):
        image = rng.integers(0, 127, (45, 70, 3)).astype(dtype)
        views = {
            "transposed": image.reshape(45, -1).T,
            "to planes": image.transpose(2, 0, 1),
            "from planes": image.reshape(3, 45, 70).transpose(1, 2, 0),
            "reversed": image[..., ::-1],
        }
        for name, view in views.items():
            yield f"copy {dtype} {name}", partial(fk.ascontiguousarray, view), True


def _casts(rng: np.random.Generator) -> Iterator[_Case]:
    dtypes = ("uint8", "int32", "float16", "float32", "float64")
    for source in dtypes:
        a = rng.uniform(0, 250, (150, 70)).astype(source)
        for target in ("int8", "int64", "float16", "float32", "float64"):
            for order in _ORDERS:
                cast = partial(fk.astype, a, target, order=order, saturate=True)
                yield f"astype {source} to {target}, order {order}", cast, True


def _quantisations(rng: np.random.Generator) -> Iterator[_Case]:
    for dtype in ("float16", "float32"):
        x = rng.standard_normal((37, 1280)).astype(dtype)
        x[3, 700] = np.inf
        for format in ("int8", "int4", "fp8", "mxfp8", "mxfp4", "nvfp4", "sign"):
            for rotate in (None, 16, 256):
                name = f"{dtype} {format}, rotate {rotate}"
                encode = partial(fk.quantize, x, format, rotate=rotate)
                with fk.config(device="cpu", isa="scalar"):
                    decode = partial(fk.dequantize, encode(), dtype)
                yield f"quantize {name}", encode, True
                yield f"dequantize {name}", decode, True


def _agree(got: Any, want: Any, is_exact: bool) -> bool:
    if isinstance(want, fk.Quantized):
        return _agree((got.codes, got.scales), (want.codes, want.scales), is_exact)
    if isinstance(want, tuple):
        return all(map(partial(_agree, is_exact=is_exact), got, want))
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if is_exact or want.dtype.kind == "i":
        return bool(np.array_equal(got, want, equal_nan=True))
    error = np.linalg.norm(got.astype(complex) - want) / np.linalg.norm(want.astype(complex))
    return bool(error <= 8 * np.finfo(want.dtype).eps)


def _check(backend: Any, cases: list[_Case], answers: list[Any]) -> bool:
    is_gpu = backend in ("cuda", "metal")
    failures, declined = [], 0
    for (name, call, is_exact), want in zip(cases, answers, strict=True):
        try:
            with fk.config(device=backend) if is_gpu else fk.config(device="cpu", isa=backend):
                got, route = call(), fk.last_route()
        except GpuUnsupportedError:
            declined += 1
            continue
        except (RuntimeError, MemoryError) as error:
            failures.append(f"{name}: {error}")
            continue
        if backend == "metal" and name.startswith(_NOT_ON_METAL):
            declined += 1
        elif route is None or route.backend != backend:
            failures.append(f"{name}: ran on {route}")
        elif not _agree(got, want, is_exact and not (backend == "metal" and "fwht" in name)):
            failures.append(f"{name}: wrong result")
    passed = len(cases) - declined - len(failures)
    print(f"{backend:11}{passed} passed, {declined} declined, {len(failures)} failed")
    print(*(f"  {failure}\n" for failure in failures), sep="", end="", flush=True)
    return not failures


def selftest() -> bool:
    """Print what a bug report needs, and return whether every backend agreed."""
    info, rng = fk.info(), np.random.default_rng(0)
    print(info)
    print(f"{'cpu':11}{cpu_name()}\n{'system':11}{platform.platform()}")
    print(f"{'python':11}{platform.python_version()}, NumPy {np.__version__}\n", flush=True)
    groups = (_transforms, _reductions, _selections, _copies, _casts, _quantisations)
    cases = [case for group in groups for case in group(rng)]
    with fk.config(device="cpu", isa="scalar"):
        answers = [call() for _, call, _ in cases]
    backends = [*info.isas[1:], *{gpu.device.partition(":")[0] for gpu in info.gpus}]
    if not backends:
        print("This machine has only the plain C kernels, so there is nothing to compare.")
    verdicts = [_check(backend, cases, answers) for backend in backends]
    if fault := runtime.gpu_fault():
        print(f"{'gpu':11}failed: {fault}")
    return all(verdicts) and not fault
