"""The C sources and their flags, for setup.py, the tests and tests/native/Makefile.

Run as a script, it prints one of its lists for make: `plain`, `vector`, `headers`, or the flags
of an ISA.
"""

import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
X86_ISAS = {"avx2": AVX2, "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]}


def _find(*patterns: str) -> list[Path]:
    return sorted(
        path.relative_to(SOURCES) for pattern in patterns for path in SOURCES.glob(pattern)
    )


# Each path is relative to SOURCES.
_KERNELS = _find("core/*.c", "convert/*.c", "ops/**/*.c")
# These are compiled once per ISA.
VECTOR = [path for path in _KERNELS if path.stem == "vector"]
# With -DFK_SCALAR_ONLY, these alone make the operations with their plain C kernels.
SCALAR_KERNELS = [path for path in _KERNELS if path not in VECTOR]
PLAIN = SCALAR_KERNELS + _find("runtime/*.c")
CUDA = _find("gpu/cuda/**/*.cu", "core/layout.c", "core/slabs.c")
HEADERS = _find("**/*.h", "**/*.cuh", "**/*.def")

if __name__ == "__main__":
    print(
        *{"plain": PLAIN, "vector": VECTOR, "headers": HEADERS, "neon": [], **X86_ISAS}[sys.argv[1]]
    )
