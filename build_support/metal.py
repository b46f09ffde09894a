"""Builds the Metal library. It is plain C, and carries its shaders as text."""

import subprocess
from pathlib import Path

from build_support.core import SOURCES, warning_flags

LIBRARY = "libfastkern_metal.dylib"
FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-shared", "-fvisibility=hidden"]
# The core's loop nests and layouts are compiled into this library too.
CORE_FILES = ["core/layout.c", "core/loops.c", "core/system_posix.c"]
PREAMBLE = ["#include <metal_stdlib>", "using namespace metal;", "#define FK_METAL_SHADERS"]


def shader_source(sources: Path = SOURCES) -> str:
    folder = sources / "gpu/metal"
    shared = [sources / "core/bit_formats.h", folder / "shader_types.h", folder / "loops.metal"]
    files = [*shared, *sorted(folder.glob("*/kernels.metal"))]
    return "\n".join([*PREAMBLE, *(file.read_text(encoding="utf-8") for file in files)])


def build_library(compiler: list[str], folder: Path, sources: Path = SOURCES) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = ",".join(map(str, shader_source(sources).encode("ascii")))
    (folder / "shader_source.h").write_text(
        f"static const char SHADER_SOURCE[] = {{{numbers},0}};\n"
    )
    files = [
        *sorted((sources / "gpu/metal").rglob("*.c")),
        *(sources / name for name in CORE_FILES),
    ]
    options = [*FLAGS, *warning_flags(), f"-I{sources}", f"-I{folder}"]
    subprocess.run([*compiler, *options, *files, "-o", folder / LIBRARY], check=True)
    return folder / LIBRARY
