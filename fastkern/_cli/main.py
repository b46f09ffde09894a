"""The `fastkern` command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import fastkern
from fastkern._cli import run
from fastkern._cli.calibrate import calibrate
from fastkern._cli.report import command as report
from fastkern._cli.report.text import printable
from fastkern._cli.selftest import selftest


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _complain(message: str) -> None:
    """The message may quote a file's name, which must not be able to control the terminal."""
    print(printable(f"fastkern: {message}").rstrip(), file=sys.stderr)


def _run(options: argparse.Namespace) -> bool:
    if options.command == "report":
        return report.report(options)
    if options.command == "selftest":
        return selftest()
    if options.command == "calibrate":
        calibrate()
    else:
        print(fastkern.info())
    return True


def _show_warning(
    message: Warning | str, category: type[Warning], *_: object, **__: object
) -> None:
    """Python's own form begins with a path, which users would share along with the output."""
    _complain(f"{category.__name__}: {message}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 after a wrong result, and 2 if the command could not be carried out."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] == "run":  # The program gets none of the handling below.
        return run.run(arguments[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="fastkern", description=fastkern.__doc__)
    parser.add_argument("--version", action="version", version=f"fastkern {fastkern.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the backends, and why any is missing")
    report.add_arguments(
        commands.add_parser(
            "report", help="check results, then time NumPy, peers, the CPU and the GPU"
        )
    )
    commands.add_parser("run", help=run.SUMMARY)
    commands.add_parser("calibrate", help="measure this machine for the choice between CPU and GPU")
    commands.add_parser("selftest", help="check every backend against the plain C kernels")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return 0 if _run(parser.parse_args(arguments)) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError as error:
        _complain(f"there is not enough free memory. {error}")
        return 2
    except (OSError, RuntimeError, ValueError) as error:
        _complain(str(error))
        return 2
