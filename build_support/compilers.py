"""Finds out what the C compiler compiles for, and makes it one that can build fastkern."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from distutils.unixccompiler import UnixCCompiler  # setuptools provides it.
from pathlib import Path
from typing import Any

CLANG_ADVICE = (
    "fastkern's kernels use vector extensions that MSVC lacks, so on Windows they need clang. "
    "Install LLVM-MinGW (winget install MartinStorsjo.LLVM-MinGW.UCRT), and put its clang on PATH "
    "or name it in CC. Or install a wheel of fastkern."
)


def target_macros(command: list[str]) -> list[str]:
    """The compiler knows what it compiles for, even when that is not this machine."""
    query = [*command, "-dM", "-E", "-xc", "-"]
    try:
        done = subprocess.run(query, input="", capture_output=True, check=False, text=True)
    except OSError as error:
        raise SystemExit(
            f"fastkern needs a C compiler, but cannot run {command[0]}: {error}"
        ) from None
    if done.returncode or ("__GNUC__" not in done.stdout and "__clang__" not in done.stdout):
        raise SystemExit(
            f"fastkern needs GCC or clang, and could not learn what {command[0]} compiles for.\n"
            f"The command was: {shlex.join(query)}\n{done.stderr}"
        )
    return done.stdout.split()


def with_one_architecture(flags: list[str]) -> list[str]:
    """A universal2 Python asks for two architectures at once. Each needs kernels and flags of its
    own, so the package is built for the one that is running."""
    places = [i for i, flag in enumerate(flags[:-1]) if flag == "-arch"]
    names = {flags[i + 1] for i in places}
    if len(names) < 2:
        return flags
    if platform.machine() not in names:
        raise SystemExit("fastkern is built for one architecture at a time; name one in ARCHFLAGS")
    others = [flag for i, flag in enumerate(flags) if i not in places and i - 1 not in places]
    return [*others, "-arch", platform.machine()]


def platform_tag(tag: str) -> str:
    """The tag of a wheel that has one architecture, even if a universal2 Python has built it."""
    flags = with_one_architecture(shlex.split(os.environ.get("ARCHFLAGS", "")))
    machine = flags[-1] if flags else platform.machine()
    if machine == "arm64":  # pip takes no arm64 wheel for a macOS that never ran on Arm.
        tag = re.sub(r"macosx_10_\d+", "macosx_11_0", tag)
    return tag.replace("universal2", machine)


class WindowsClang(UnixCCompiler):
    """setuptools knows only MSVC and GCC on Windows. clang takes the options that it takes on
    Unix."""

    # setuptools chooses among all subclasses by this name, so it has to differ from "unix".
    compiler_type = "windows-clang"

    def __init__(self) -> None:
        super().__init__()
        given = os.environ.get("CC", "clang")
        command = (
            [given]
            if shutil.which(given)
            else [word.strip('"') for word in shlex.split(given, posix=False)]
        )
        if not command or not shutil.which(command[0]):
            raise SystemExit(CLANG_ADVICE)
        try:
            macros = set(target_macros(command))
        except SystemExit as error:
            raise SystemExit(f"{CLANG_ADVICE}\n{error}") from None
        if not {"__clang__", "_WIN64"} <= macros:
            raise SystemExit(CLANG_ADVICE)
        # Python's header defines the first only for MSVC, and leaves the second to the build.
        flags = [
            "-DMS_WIN64=",
            *["-DPy_GIL_DISABLED=1"] * bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        ]
        # Extensions and Python have to share one C runtime.
        flags += ["-fms-runtime-lib=dll"] * ("_MSC_VER" in macros)
        self.set_executables(
            compiler_so=[*command, *flags], linker_so=[*command, *flags, "-shared"]
        )


def python_library() -> str:
    """The import library that a Windows extension is linked with."""
    name = "python{}{}{}.lib".format(
        *sys.version_info[:2], "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    )
    return str(Path(sys.base_prefix, "libs", name))


def suitable(compiler: Any) -> Any:
    """Returns the compiler to use in place of the one that setuptools chose."""
    if compiler.compiler_type != "unix":
        clang = WindowsClang()
        clang.set_include_dirs(compiler.include_dirs)
        return clang
    if "ARCHFLAGS" in os.environ:  # setuptools reads this again for each file.
        os.environ["ARCHFLAGS"] = shlex.join(
            with_one_architecture(shlex.split(os.environ["ARCHFLAGS"]))
        )
    compiler.set_executables(
        compiler_so=with_one_architecture(compiler.compiler_so),
        linker_so=with_one_architecture(compiler.linker_so),
    )
    return compiler
