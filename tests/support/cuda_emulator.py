"""Builds the real CUDA library for the host, over the emulator in cuda/.

Given a folder, the script builds a library there that FASTKERN_GPU_LIBRARY can name.
"""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
from build_support import sources
from build_support.cuda import find_nvcc

EMULATOR = Path(__file__).with_name("cuda")
FLAGS = [
    *("-std=c++17", "-O1", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-w"),
    "-fno-extern-tls-init",
    # A GPU faults on a misaligned access, which the host's processor would allow.
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"),
    f"-I{sources.SOURCES}",
]


def has_toolkit():
    try:
        return bool(find_nvcc())
    except FileNotFoundError:
        return False


def compiler():
    """The command that compiles CUDA source as C++, with the toolkit's own headers."""
    command = [find_nvcc(), "--dryrun", "-E", "-x", "cu", os.devnull]
    settings = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    includes = shlex.split(re.search(r"#\$ INCLUDES=(.*)", settings)[1])
    return ["g++", *FLAGS, *includes, "-include", EMULATOR / "device.h"]


def build_emulated_cuda(folder):
    command = compiler()

    def compile_one(source):
        target = folder / f"{source.parent.name}_{source.stem}.o"
        subprocess.run([*command, "-x", "c++", "-c", source, "-o", target], check=True)
        return target

    files = [*(sources.SOURCES / path for path in sources.CUDA), *EMULATOR.glob("*.cpp")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, files))
    library = folder / "libemulated_cuda.so"
    subprocess.run(["g++", "-shared", *objects, "-o", library], check=True)
    return library


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    print(build_emulated_cuda(Path(sys.argv[1]).resolve()))
