"""Builds the C helpers of the tests."""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# It comes last, so that an installed fastkern is still found before the checkout.
sys.path.append(str(Path(__file__).parents[2]))
from build_support.sources import SCALAR_KERNELS, SOURCES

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


def build_fake_gpu(folder):
    sources = [NATIVE / "fake_gpu_plugin.c", *(SOURCES / path for path in SCALAR_KERNELS)]
    return build(folder / "libtest.so", sources, "-fvisibility=hidden", "-DFK_SCALAR_ONLY")
