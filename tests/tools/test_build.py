"""How the build deals with compilers that differ from the usual one."""

import shutil
import sys

import pytest
from support.backends import require_module, skip_unless
from support.build import CC

require_module("setuptools")

from build_support import compilers, core  # noqa: E402

UNIVERSAL = ["-arch", "arm64", "-O2", "-arch", "x86_64"]


@pytest.fixture
def apple_clang(tmp_path):
    """Like Apple's compiler, it preprocesses for only one architecture at a time."""
    skip_unless(shutil.which("clang-19"), "clang", "clang-19 is not installed")
    program = tmp_path / "clang.py"
    program.write_text(
        "import subprocess, sys\n"
        "target = ['-target', 'x86_64-apple-macos13']\n"
        "sys.exit(subprocess.call(['clang-19', *target, *sys.argv[1:]]))"
    )
    return [sys.executable, str(program)]


@pytest.mark.parametrize(("machine", "isas"), [("arm64", ["neon"]), ("x86_64", ["avx2", "avx512"])])
def test_a_universal2_python_builds_the_kernels_of_the_running_architecture(
    monkeypatch, apple_clang, machine, isas
):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setenv("ARCHFLAGS", "-arch arm64 -arch x86_64")
    compiler = compilers.UnixCCompiler()
    command = [*apple_clang, *UNIVERSAL]
    compiler.set_executables(compiler_so=command, linker_so=command)
    with pytest.raises(SystemExit, match="multiple -arch"):
        core.isas_of(compiler)
    compiler = compilers.suitable(compiler)
    assert compiler.compiler_so == compiler.linker_so == [*apple_clang, "-O2", "-arch", machine]
    assert list(core.isas_of(compiler)) == isas


def test_a_single_architecture_is_kept_for_a_cross_build(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert compilers.with_one_architecture(["-arch", "x86_64"]) == ["-arch", "x86_64"]


@pytest.mark.parametrize(
    ("given", "machine", "expected"),
    [
        ("macosx_10_9_universal2", "arm64", "macosx_11_0_arm64"),
        ("macosx_10_15_universal2", "x86_64", "macosx_10_15_x86_64"),
        ("macosx_13_0_universal2", "arm64", "macosx_13_0_arm64"),
        ("linux_x86_64", "x86_64", "linux_x86_64"),
    ],
)
def test_a_wheels_tag_names_the_architecture_that_was_built(monkeypatch, given, machine, expected):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.delenv("ARCHFLAGS", raising=False)
    assert compilers.platform_tag(given) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [(["no-such-compiler"], "cannot run no-such-compiler"), ([*CC, "-fno-such"], "-fno-such")],
)
def test_a_failed_probe_stops_the_build_and_names_the_cause(command, message):
    with pytest.raises(SystemExit, match=message):
        compilers.target_macros(command)


@pytest.mark.parametrize("command", ["no-such-clang", sys.executable])
def test_windows_without_clang_says_what_to_install(monkeypatch, command):
    monkeypatch.setenv("CC", command)
    with pytest.raises(SystemExit, match="Install LLVM-MinGW"):
        compilers.WindowsClang()
