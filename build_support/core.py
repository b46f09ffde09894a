"""Compiles the C core. Each vector.c is compiled once per ISA, and chosen at run time."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools.modified import newer_group

from build_support import sources
from build_support.compilers import target_macros

# setuptools needs paths that are relative to the project.
SOURCES = Path("src")
HEADERS = [str(SOURCES / path) for path in sources.HEADERS]
JOBS = min(os.cpu_count() or 1, 16)
# Which parts of the build are optimised less: "bindings", "all", or none.
UNTIMED = os.environ.get("FASTKERN_UNTIMED")

# Contracting a product and a sum would change the Hadamard transform's bits. Python's -fwrapv is
# undone because it hinders the optimisation of strided loops.
FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=off", "-fno-wrapv", "-fvisibility=hidden"]

# For compilers that know them. GCC otherwise fills and copies small structures with string
# instructions, which take 10 ns each to start, and undoes the order of independent vector chains.
TUNING = [
    "-mmemcpy-strategy=libcall:-1:noalign",
    "-mmemset-strategy=libcall:-1:noalign",
    "-fno-tree-ter",
]


def accepted(compiler: Any, flags: list[str]) -> list[str]:
    probe = [*compiler.compiler_so, "-Werror", *flags, "-fsyntax-only", "-xc", "-"]
    return (
        flags
        if subprocess.run(probe, input=b"", capture_output=True, check=False).returncode == 0
        else []
    )


def isas_of(compiler: Any) -> dict[str, list[str]]:
    macros = target_macros(compiler.compiler_so)
    return (
        sources.X86_ISAS
        if "__x86_64__" in macros
        else {"neon": []}
        if "__aarch64__" in macros
        else {}
    )


def warning_flags() -> list[str]:
    return ["-Wall", "-Wextra", "-Werror"] if os.environ.get("FASTKERN_WERROR") == "1" else []


def is_stale(product: Path, source: Path) -> bool:
    """Every object depends on every header. ccache makes the needless compilations quick."""
    scripts = map(str, Path(__file__).parent.glob("*.py"))
    return bool(newer_group([str(source), *HEADERS, *scripts], str(product)))


def compile_core(compiler: Any, folder: Path, force: bool) -> list[str]:
    """Returns the object files."""
    isas = isas_of(compiler)
    units = [(SOURCES / path, isa) for path in sources.VECTOR for isa in isas]
    units += [(SOURCES / path, "baseline") for path in sources.PLAIN]

    tuning = ["-O1", "-DFK_UNTIMED_BUILD"] if UNTIMED == "all" else accepted(compiler, TUNING)
    if "__clang__" in target_macros(compiler.compiler_so):
        tuning = [*tuning, "-Wno-pass-failed"]  # It warns of each loop that it cannot unroll.

    def compile_unit(unit: tuple[Path, str]) -> str:
        source, isa = unit
        (product,) = compiler.object_filenames([str(source)], output_dir=str(folder / isa))
        if force or is_stale(Path(product), source):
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
