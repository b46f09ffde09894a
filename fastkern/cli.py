"""The `fastkern` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

import fastkern
from fastkern._calibrate import calibrate
from fastkern._selftest import selftest
from fastkern.report import command as report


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
    print(f"fastkern: {category.__name__}: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 after a wrong result, and 2 if the command could not be carried out."""
    parser = argparse.ArgumentParser(prog="fastkern", description=fastkern.__doc__)
    parser.add_argument("--version", action="version", version=f"fastkern {fastkern.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the backends, and why any is missing")
    report.add_arguments(
        commands.add_parser(
            "report", help="check results, then time NumPy, peers, the CPU and the GPU"
        )
    )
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
        print(f"fastkern: there is not enough free memory. {error}".rstrip(), file=sys.stderr)
        return 2
    except (OSError, RuntimeError, ValueError) as error:
        print(f"fastkern: {error}", file=sys.stderr)
        return 2
