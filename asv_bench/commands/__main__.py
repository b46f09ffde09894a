"""The arguments of `asv_bench/history` and `asv_bench/compare`.

This file needs only the standard library. It checks the arguments, and then moves to a Python that
has asv.
"""

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1]
# The commands use asv's Python API, which changes between minor versions.
ASV_REQUIREMENT = "asv~=0.6.6"


def git(*arguments: str) -> list[str]:
    """The lines that git prints, or none if it fails."""
    done = subprocess.run(["git", *arguments], cwd=FOLDER, capture_output=True, text=True)
    return done.stdout.split() if done.returncode == 0 else []


def commit(name: str) -> str:
    found = git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    if not found:
        raise argparse.ArgumentTypeError(f"this repository has no commit named {name!r}")
    return found[0]


def commits(text: str) -> list[str]:
    """The commits of a range, newest first. A single name means that commit alone."""
    if ".." not in text:
        return [commit(text.removesuffix("^!"))]
    for end in filter(None, text.replace("...", "..").split("..")):
        commit(end)
    found = git("rev-list", "--first-parent", "--end-of-options", text, "--")
    if not found:
        raise argparse.ArgumentTypeError(f"the range {text!r} holds no commits")
    return found


def make_parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--all", action="store_true", help="run every case, not the default set")
    shared.add_argument(
        "-b",
        "--bench",
        action="append",
        metavar="REGEX",
        help="run the cases whose name or parameters match, in place of the default set",
    )
    style = {"parents": [shared], "allow_abbrev": False, "epilog": "Other options go to `asv run`."}
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    history = commands.add_parser(
        "history",
        prog="asv_bench/history",
        description="Measure the cases that each commit lacks, and write the site.",
        **style,
    )
    history.add_argument(
        "commits", type=commits, metavar="RANGE", help="a commit, or a range such as main~6..main"
    )
    compare = commands.add_parser(
        "compare",
        prog="asv_bench/compare",
        description="Measure fastkern at two commits. The status is 1 if CURRENT is worse, and 2 "
        "if the two could not be compared. The history is left as it is.",
        **style,
    )
    compare.add_argument("previous", type=commit, metavar="PREVIOUS", help="such as main")
    compare.add_argument("current", type=commit, metavar="CURRENT", help="such as HEAD")
    compare.add_argument(
        "-f", "--factor", type=float, default=1.25, help="the ratio that counts (default: 1.25)"
    )
    return parser


def python_with_asv() -> Path:
    """The checkout's own environment if it has asv, or else one that is made for this purpose."""
    candidates = [FOLDER.parent / ".venv", FOLDER / ".asv/venv"]
    for environment in candidates:
        if (environment / "bin/asv").exists():
            return environment / "bin/python"
    print(f"Installing asv in {candidates[-1]}", file=sys.stderr)
    python = candidates[-1] / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", candidates[-1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", ASV_REQUIREMENT], check=True)
    return python


def main() -> int:
    options, asv_options = make_parser().parse_known_args()
    if not importlib.util.find_spec("asv"):
        try:
            python = python_with_asv()
        except subprocess.CalledProcessError:
            print("asv could not be installed, for the reason above.", file=sys.stderr)
            return 2
        os.execv(python, [python, *sys.argv])

    from asv.util import UserError

    sys.path[0] = str(FOLDER / "commands")  # an absolute path, since asv works in FOLDER
    os.chdir(FOLDER)
    try:
        return importlib.import_module(options.command).main(options, asv_options)
    except UserError as error:
        print(f"asv_bench/{options.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


sys.exit(main())
