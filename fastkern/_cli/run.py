"""`fastkern run`: runs a program as `python` would, with NumPy patched."""

import argparse
import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

import fastkern as fk
from fastkern._cli.report.text import printable
from fastkern._patch.patching import REPLACEMENTS

SUMMARY = "run a Python program with NumPy's functions replaced by fastkern's"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fastkern run",
        "%(prog)s [--stats] (script | -m module) [arguments ...]",
        SUMMARY,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--stats", action="store_true", help="at the end, count each function's calls"
    )
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument(
        "program", metavar="script", help="a file, a folder or a zip file; or a module"
    )
    return parser


def _print_statistics(process: int) -> None:
    """They go to standard error, so that the program's output stays as it is."""
    if os.getpid() != process:
        return
    lines = [f"{'fastkern':20}{'native':>10}{'NumPy':>10}"]
    for name, replacement in sorted(REPLACEMENTS.items()):
        native, declined = replacement.count_calls()
        if native or declined:
            lines.append(f"{'np.' + name:20}{native:10}{sum(declined.values()):10}")
            lines += [f"{count:40}  {reason}" for reason, count in declined.items()]
    print(
        "\n".join(lines) if lines[1:] else "fastkern: the program called no patched function",
        file=sys.stderr,
    )


def _hide_outer_frames() -> None:
    """Has the interpreter report the present exception from the program's own first frame on."""
    programs_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        sys.excepthook = programs_hook
        while trace and trace.tb_frame.f_code is not _execute.__code__:
            trace = trace.tb_next
        trace = trace and trace.tb_next
        programs_hook(kind, error.with_traceback(trace), trace)

    sys.excepthook = hook


def _execute(program: str, is_module: bool, source: bytes | None) -> None:
    """The module `__main__` stays in place afterwards, for the program's threads and exit
    handlers."""
    # Newer versions of Python leave these two names out.
    defaults: dict[str, Any] = {"__annotations__": {}, "__cached__": None}
    names = {name: defaults[name] for name in defaults if name in vars(sys.modules["__main__"])}
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(names, __builtins__=builtins)
    if source is None:
        # This is the function that the interpreter itself calls for a module, a folder or a zip
        # file.
        vars(runpy)["_run_module_as_main"](program if is_module else "__main__", is_module)
        return
    vars(main).update(__file__=program, __loader__=SourceFileLoader("__main__", program))
    exec(compile(source, program, "exec", dont_inherit=True), vars(main))


def run(arguments: Sequence[str]) -> int:
    """Everything after the program's name belongs to the program."""
    end = next(
        (i + 1 for i, word in enumerate(arguments) if not word.startswith("-")), len(arguments)
    )
    options = _parser().parse_args(arguments[:end])
    program, source, folder = options.program, None, os.getcwd()
    if not options.m:
        program = folder = os.path.join(folder, program)
    if not options.m and pkgutil.get_importer(program) is None:
        try:
            with open(program, "rb") as file:
                source, folder = file.read(), os.path.dirname(os.path.realpath(program))
        except OSError as error:
            print(
                printable(f"fastkern: cannot open {options.program}: {error.strerror}"),
                file=sys.stderr,
            )
            return 2
    sys.argv = ["-m" if options.m else options.program, *arguments[end:]]
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = folder
    elif not options.m and source is None:
        sys.path.insert(0, folder)
    if options.stats:
        atexit.register(_print_statistics, os.getpid())
    fk.patch()
    try:
        _execute(program, options.m, source)
    except BaseException:
        _hide_outer_frames()
        raise
    return 0
