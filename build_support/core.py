"""Compiles the C core. Each family's vector.c is compiled once per ISA, and chosen at run time."""

import os
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

SOURCES = Path("src")
JOBS = min(os.cpu_count() or 1, 16)

# Contracting a product and a sum would change the Hadamard transform's bits. Python's -fwrapv is
# undone because it hinders the optimisation of strided loops.
FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=off", "-fno-wrapv", "-fvisibility=hidden"]
AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
X86_ISAS = {"avx2": AVX2, "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]}

# For compilers that know them. GCC otherwise fills and copies small structures with string
# instructions, which take 10 ns each to start, and undoes the order of independent vector chains.
TUNING = [
    "-mmemcpy-strategy=libcall:-1:noalign",
    "-mmemset-strategy=libcall:-1:noalign",
    "-fno-tree-ter",
]


def accepted(compiler: Any, flags: list[str]) -> list[str]:
    probe = [*compiler.compiler_so, "-Werror", *flags, "-fsyntax-only", "-xc", os.devnull]
    return flags if subprocess.run(probe, capture_output=True, check=False).returncode == 0 else []


def target_macros(compiler: Any) -> list[str]:
    """The compiler knows what it compiles for, even when that is not this machine."""
    query = [*compiler.compiler_so, "-dM", "-E", "-xc", os.devnull]
    return subprocess.run(query, capture_output=True, check=False, text=True).stdout.split()


def isas_of(compiler: Any) -> dict[str, list[str]]:
    macros = target_macros(compiler)
    return X86_ISAS if "__x86_64__" in macros else {"neon": []} if "__aarch64__" in macros else {}


def warning_flags() -> list[str]:
    return ["-Wall", "-Wextra", "-Werror"] if os.environ.get("FASTKERN_WERROR") == "1" else []


def is_stale(product: Path, inputs: Iterable[Path]) -> bool:
    return not product.exists() or any(i.stat().st_mtime > product.stat().st_mtime for i in inputs)


def headers_of(source: Path) -> set[Path]:
    """Every header of the project that `source` names, directly or through others."""
    found: set[Path] = set()
    unread = [source]
    while unread:
        quoted = unread.pop().read_text(encoding="utf-8").split('"')
        named = {SOURCES / text for text in quoted if text.endswith((".h", ".cuh"))}
        unread += [header for header in named - found if header.is_file()]
        found.update(unread)
    return found


def compile_core(compiler: Any, folder: Path, force: bool) -> list[str]:
    """Returns the object files."""
    isas = isas_of(compiler)
    sources = [path for path in sorted(SOURCES.rglob("*.c")) if "gpu" not in path.parts]
    units = [(path, isa) for path in sources if path.stem == "vector" for isa in isas]
    units += [(path, "baseline") for path in sources if path.stem != "vector"]

    # Under a sanitizer, the unrolled kernels take several times as long to compile at -O3.
    tuning = ["-O1"] if "-fsanitize" in os.environ.get("CFLAGS", "") else accepted(compiler, TUNING)

    def compile_unit(unit: tuple[Path, str]) -> str:
        source, isa = unit
        (product,) = compiler.object_filenames([str(source)], output_dir=str(folder / isa))
        if force or is_stale(Path(product), [source, Path(__file__), *headers_of(source)]):
            Path(product).parent.mkdir(parents=True, exist_ok=True)
            compiler.compile(
                [str(source)],
                output_dir=str(folder / isa),
                include_dirs=[str(SOURCES)],
                extra_postargs=[*FLAGS, *tuning, *isas.get(isa, []), *warning_flags()],
            )
        return str(product)

    with ThreadPoolExecutor(JOBS) as pool:
        return list(pool.map(compile_unit, units))
