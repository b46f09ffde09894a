"""Builds the real Metal host code and shaders for Linux, over the emulator in metal/."""

import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

from support.build import CC, SOURCES, build

metal = import_module("build_support.metal")  # support.build has made it importable.

EMULATOR = Path(__file__).with_name("metal")
CLANG = shutil.which("clang-19") or shutil.which("clang")
SHADER_FLAGS = [
    "-x",
    "clcpp",
    "-cl-std=clc++2021",
    "-cl-no-stdinc",
    "-O1",
    "-fPIC",
    "-ffp-contract=off",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-unknown-attributes",
    "-Wno-unused-function",
]
KERNEL = re.compile(r"kernel void\s+(\w+)\((.*?)\)\s*\{", re.DOTALL)
PARAMETER = re.compile(r"\s*([^,]+?)\w+\s*\[\[(\w+)(?:\((\d+)\))?\]\],?")


def argument_for(kind, attribute, index):
    """What a parameter receives is decided by its attribute alone, as in Metal."""
    if attribute == "buffer" and "&" in kind:
        return f"*({kind.replace('&', '*')})given->buffer[{index}]"
    if attribute == "buffer":
        return f"({kind})given->buffer[{index}]"
    return f"({kind})given->{'threadgroup_memory' if attribute == 'threadgroup' else attribute}"


def write_shaders(folder, text):
    """The shaders with an entry point for each kernel, and the table by which those are found."""
    entries, declarations, rows = [], [], []
    for name, signature in KERNEL.findall(text):
        parameters = PARAMETER.findall(signature)
        arguments = ", ".join(argument_for(*parameter) for parameter in parameters)
        entry = f"void enter_{name}(const invocation *given)"
        buffers = sum(
            1 << int(index) for _, attribute, index in parameters if attribute == "buffer"
        )
        entries.append(f'extern "C" {entry} {{ {name}({arguments}); }}')
        declarations.append(f"{entry};")
        rows.append(f'{{"{name}", enter_{name}, {buffers}, {int("[[threadgroup(" in signature)}}},')
    (folder / "shaders.clcpp").write_text("\n".join([text, '#include "threads.h"', *entries]))
    table = ["static const shader_info SHADERS[] = {", *rows, "{0}};"]
    quoted = f"static const char SHADER_TEXT[] = {{{','.join(map(str, text.encode()))},0}};"
    (folder / "shader_table.h").write_text("\n".join([*declarations, *table, quoted]))


def build_library(folder, sources=SOURCES):
    write_shaders(folder, metal.shader_source(sources))
    shaders = folder / "shaders.o"
    subprocess.run(
        [CLANG, *SHADER_FLAGS, f"-I{EMULATOR}", "-c", folder / "shaders.clcpp", "-o", shaders],
        check=True,
    )
    framework = build(
        folder / "Metal.so", sorted(EMULATOR.glob("*.c")), f"-I{folder}", objects=[shaders]
    )
    compiler = [*CC, "-Wall", "-Wextra", "-Werror", f'-DFK_METAL_FRAMEWORK="{framework}"']
    compiler.append("-DFK_METAL_MOST_STEPS=16384")  # Small calls then take several command buffers.
    return metal.build_library(compiler, folder, sources)
