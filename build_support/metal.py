"""Builds the Metal library. It is plain C, and carries its shaders as text."""

import subprocess
from pathlib import Path

from build_support.core import SOURCES, warning_flags

LIBRARY = "libfastkern_metal.dylib"
FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-shared", "-fvisibility=hidden"]
SHADER_FILES = [
    "shader_types.h",
    "loops.metal",
    "copy/kernels.metal",
    "hadamard/kernels.metal",
    "reduce/kernels.metal",
]
# The loop nests, layouts and lists of operands are the core's, compiled again.
BORROWED = ["core/layout.c", "core/loops.c", "core/system_posix.c", "runtime/operands.c"]


def shader_source(sources: Path = SOURCES) -> str:
    texts = [(sources / "gpu/metal" / name).read_text(encoding="utf-8") for name in SHADER_FILES]
    return "\n".join(["#include <metal_stdlib>", "using namespace metal;", *texts])


def build_library(compiler: list[str], folder: Path, sources: Path = SOURCES) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = ",".join(map(str, shader_source(sources).encode("ascii")))
    (folder / "shader_source.h").write_text(
        f"static const char SHADER_SOURCE[] = {{{numbers},0}};\n"
    )
    files = [*sorted((sources / "gpu/metal").rglob("*.c")), *(sources / name for name in BORROWED)]
    options = [*FLAGS, *warning_flags(), f"-I{sources}", f"-I{folder}"]
    subprocess.run([*compiler, *options, *files, "-o", folder / LIBRARY], check=True)
    return folder / LIBRARY
