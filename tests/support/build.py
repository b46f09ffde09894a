"""Builds the C helpers of the tests."""

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src"
NATIVE = Path(__file__).parents[1] / "native"
CC = shlex.split(os.environ.get("CC", "cc"))
FLAGS = [
    "-O1",
    "-fPIC",
    "-ffp-contract=off",
    "-pthread",
    "-Wall",
    "-Wextra",
    "-Werror",
    f"-I{SOURCES}",
]


def plain_core():
    """The operations with their plain C kernels alone."""
    folders = ("core", "ops/*")
    return [
        path for name in folders for path in SOURCES.glob(f"{name}/*.c") if path.stem != "vector"
    ]


def build(product, sources, *flags, objects=()):
    def compile_one(numbered):
        number, source = numbered
        target = f"{product}.{number}.o"
        subprocess.run([*CC, *FLAGS, *flags, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [*objects, *pool.map(compile_one, enumerate(sources))]
    shared = ["-shared"] if product.suffix == ".so" else []
    subprocess.run(
        [*CC, *FLAGS, *flags, *shared, *objects, "-lm", "-ldl", "-o", product], check=True
    )
    return product
