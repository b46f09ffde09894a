"""Measures the cases that each commit lacks, and publishes the site."""

import argparse
import html
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from asv import util
from asv.commands.publish import Publish
from asv.console import log
from suite import Suite


def write_commit_page(site: Path, branches: list[str], hash_length: int) -> None:
    """The page that the site's commit links open. It works whether or not the repository is hosted
    anywhere. Links name a commit by its whole hash or by its first characters."""
    command = ["git", "log", "--format=%H %cs %s", *branches, "--"]
    lines = subprocess.check_output(command, encoding="utf-8", errors="replace")
    rows = []
    for line in lines.removesuffix("\n").split("\n"):
        commit, _, description = line.partition(" ")
        short = commit[:hash_length]
        text = f"<code>{short}</code> {html.escape(description)}"
        rows.append(f'<p id="{commit}"><span id="{short}">{text}</span></p>\n')
    (site / "commits.html").write_text(
        '<!doctype html><meta charset="utf-8"><title>fastkern commits</title>'
        "<style>body { font-family: sans-serif } :target { background: #ffe680 }</style>"
        "<h1>fastkern commits</h1>\n" + "".join(rows),
        encoding="utf-8",
    )


def main(options: argparse.Namespace, asv_options: list[str]) -> int:
    suite = Suite(options, asv_options)
    commits = options.commits
    if suite.arguments.date_period is not None:
        commits = suite.repo.filter_date_period(commits, suite.arguments.date_period)
    if suite.arguments.steps is not None:
        commits = util.pick_n(commits, suite.arguments.steps)
    cases, failed = suite.select(commits[0]), []
    for commit in commits:
        stored = suite.stored(commit)
        missing = [case for case in cases if util.is_na(stored.get(case[:2]))]
        print(f"{commit[:8]}: {len(missing)} of {len(cases)} cases to measure", flush=True)
        if missing and not suite.run([commit], missing):
            failed.append(commit[:8])
    if not Path(suite.config.results_dir, "benchmarks.json").exists():
        raise util.UserError("nothing has been measured, so there is no site to write")
    with redirect_stdout(sys.stderr):
        Publish.run(suite.config)
        log.flush()
    site = Path(suite.config.html_dir).resolve()
    write_commit_page(site, suite.config.branches, suite.config.hash_length)
    print(f"Serve the site with: python3 -m http.server --bind 127.0.0.1 --directory {site}")
    print("The browser needs the internet, from which asv's pages load their scripts.")
    if failed:
        print(f"A build or a case failed at {', '.join(failed)}; the errors are above.")
    return int(bool(failed))
