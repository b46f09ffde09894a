"""Lets a Windows Python under Wine run a Linux compiler: wine_cc.py compiler arguments...

Wine starts a Linux program, but cannot wait for it or read its output. Files carry both.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def for_linux(text):
    """Wine's drive Z: is the root folder."""
    return str(text).replace("Z:", "").replace("\\", "/")


with tempfile.TemporaryDirectory(dir="Z:" + os.environ["WINEPREFIX"]) as name:
    folder = Path(name)
    script, output, errors, status = (folder / part for part in ("script", "out", "err", "status"))
    here, there = shlex.quote(for_linux(Path.cwd())), shlex.quote(for_linux(folder))
    script.write_text(
        f"cd {here} && {shlex.join(map(for_linux, sys.argv[1:]))} </dev/null >{there}/out "
        f"2>{there}/err; echo $? >{there}/done; mv {there}/done {there}/status"
    )
    subprocess.run(["start.exe", "/unix", "/bin/sh", for_linux(script)], check=True)
    deadline = time.monotonic() + 900
    while not status.exists():
        if time.monotonic() > deadline:
            sys.exit("the compiler did not finish")
        time.sleep(0.02)
    sys.stdout.buffer.write(output.read_bytes())
    sys.stderr.buffer.write(errors.read_bytes())
    sys.exit(int(status.read_text()))
