"""Builds the CUDA library, which links neither to Python nor, dynamically, to CUDA."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_support import sources
from build_support.core import JOBS, SOURCES, is_stale, warning_flags

LIBRARY = "libfastkern_cuda.so"
OLDEST_ARCHITECTURE = "75"

# Fusing a product with a sum would give other bits than the CPU's.
FLAGS = ["-std=c++17", "-O3", "--fmad=false", "-Xcompiler=-fPIC,-fvisibility=hidden"]


def find_nvcc() -> str:
    folders = [str(Path(os.environ[name], "bin")) for name in ("CUDA_HOME",) if name in os.environ]
    folders += [os.environ.get("PATH", ""), "/usr/local/cuda/bin"]
    nvcc = shutil.which("nvcc", path=os.pathsep.join(folders))
    if nvcc is None:
        raise FileNotFoundError("nvcc is not in CUDA_HOME/bin, on PATH or in /usr/local/cuda/bin")
    return nvcc


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def installed_architectures() -> list[str]:
    try:
        listing = output_of(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"])
    except (OSError, subprocess.CalledProcessError):
        return []
    return listing.replace(".", "").split()


def architecture_flags(nvcc: str) -> list[str]:
    """Machine code for each wanted architecture, and PTX from which newer cards compile theirs."""
    asked = os.environ.get("FASTKERN_CUDA_ARCHS", "").replace(",", " ").split()
    known = output_of([nvcc, "--list-gpu-arch"]).split()
    wanted = {name for name in asked or installed_architectures() if f"compute_{name}" in known}
    if asked and not wanted:
        raise ValueError(f"nvcc knows none of FASTKERN_CUDA_ARCHS={' '.join(asked)}")
    chosen = sorted(wanted or {OLDEST_ARCHITECTURE}, key=int)
    flags = [f"-gencode=arch=compute_{name},code=sm_{name}" for name in chosen]
    return [*flags, f"-gencode=arch=compute_{chosen[-1]},code=compute_{chosen[-1]}"]


def build_library(temporary: Path) -> Path:
    nvcc = find_nvcc()
    architectures = architecture_flags(nvcc)
    folder = temporary / "-".join(["cuda", *(flag.rpartition("_")[2] for flag in architectures)])
    folder.mkdir(parents=True, exist_ok=True)
    warnings = [f"-Xcompiler={flag}" for flag in warning_flags()]
    warnings += ["--Werror=all-warnings"] if warnings else []

    def compile_source(source: Path) -> Path:
        product = folder / source.relative_to(SOURCES).with_suffix(".o")
        product.parent.mkdir(parents=True, exist_ok=True)
        if is_stale(product, source):
            options = [*FLAGS, *architectures, *warnings, f"-I{SOURCES}"]
            subprocess.run([nvcc, *options, "-c", source, "-o", product], check=True)
        return product

    with ThreadPoolExecutor(JOBS) as pool:
        objects = list(pool.map(compile_source, [SOURCES / path for path in sources.CUDA]))
    linking = ["-shared", "--cudart=static", "-Xlinker=--exclude-libs,ALL", "-ldl", *architectures]
    subprocess.run([nvcc, *linking, *objects, "-o", folder / LIBRARY], check=True)
    return folder / LIBRARY


def place_library(package: Path, temporary: Path) -> None:
    """Leaves in `package` the library that FASTKERN_CUDA asks for, and never an older one."""
    mode = os.environ.get("FASTKERN_CUDA", "auto").strip().lower() or "auto"
    if mode not in ("auto", "0", "1"):
        raise SystemExit(f"FASTKERN_CUDA is {mode!r}; use auto, 0 or 1")
    (package / LIBRARY).unlink(missing_ok=True)
    if mode == "0" or (mode == "auto" and sys.platform != "linux"):
        return
    try:
        shutil.copy(build_library(temporary), package)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        if mode == "1":
            raise SystemExit(f"FASTKERN_CUDA=1, but the CUDA build failed: {error}") from error
        print(f"fastkern: building without CUDA: {error}", file=sys.stderr)
