"""Builds the Cython modules, the C core (once per ISA), and the CUDA or Metal library.

docs/development/building.md lists the environment variables.
"""

import shutil
import sys
from pathlib import Path

import cffi
import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from build_support import compilers, core, cuda, metal

# GCC otherwise leaves the inline functions as calls, which slows a small call by a tenth. An inline
# function therefore must not be recursive.
FORCED_INLINING = ("CYTHON_INLINE", "inline __attribute__((always_inline, unused))")
# A call frame is on the stack, which otherwise stops GCC inlining a function into its wrapper.
INLINE_LARGE_FRAMES = "--param=large-stack-frame=65536"


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        self.compiler = compilers.suitable(self.compiler)
        is_for_windows = isinstance(self.compiler, compilers.WindowsClang)
        objects = core.compile_core(self.compiler, Path(self.build_temp), self.force)
        tuning = core.accepted(self.compiler, [*core.TUNING, INLINE_LARGE_FRAMES])
        for extension in self.extensions:
            extension.extra_compile_args += tuning
            if extension.name == "fastkern._core.runtime":
                extension.extra_objects = objects
                extension.depends += objects
            extension.extra_link_args += (
                [compilers.python_library()] if is_for_windows else ["-pthread", "-lm", "-ldl"]
            )
        self.parallel = self.parallel or core.JOBS
        super().build_extensions()

    def get_libraries(self, extension: Extension) -> list[str]:
        return [] if sys.platform == "win32" else super().get_libraries(extension)

    def run(self) -> None:
        super().run()
        package = Path(self.get_ext_fullpath("fastkern._core.runtime")).parents[1]
        write_gpu_entry(package)
        cuda.place_library(package, Path(self.build_temp))
        if {"__APPLE__", "__aarch64__"} <= set(compilers.target_macros(self.compiler.compiler_so)):
            library = metal.build_library(self.compiler.compiler_so, Path(self.build_temp, "metal"))
            shutil.copy(library, package)


class BuildWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        python, abi, system = super().get_tag()
        return python, abi, compilers.platform_tag(system)


def write_gpu_entry(package: Path) -> None:
    """cffi parses the declaration now, so that opening the GPU library imports nothing."""
    ffi = cffi.FFI()
    ffi.cdef("const void *fk_gpu_open(uint32_t abi_version);")
    ffi.set_source("fastkern._core.gpu_entry", None)
    ffi.emit_python_code(str(package / "_core/gpu_entry.py"))


def extension(source: Path) -> Extension:
    inlining = [] if core.UNTIMED else [FORCED_INLINING]
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=["src", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"), *inlining],
        extra_compile_args=[
            "-O0" if core.UNTIMED else "-O2",
            "-g0",
            "-fvisibility=hidden",
            *core.warning_flags(),
        ],
        depends=core.HEADERS,
    )


if __name__ == "__main__":  # Cython's worker processes may import this file again.
    setup(
        cmdclass={"build_ext": BuildKernels, "bdist_wheel": BuildWheel},
        ext_modules=cythonize(
            [extension(source) for source in sorted(Path("fastkern").rglob("*.pyx"))],
            # The generated C fits only the NumPy whose declarations it was made from.
            build_dir=f"build/cython-numpy{numpy.__version__}",
            compiler_directives={
                "language_level": 3,
                "binding": True,
                "auto_pickle": False,
                "freethreading_compatible": True,
            },
            nthreads=core.JOBS,
        ),
    )
