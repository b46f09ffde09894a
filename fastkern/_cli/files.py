"""Writes the files that the commands produce, so that a failed write loses nothing."""

import os
import shutil
import tempfile
from pathlib import Path


def _is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device, such as /dev/stdout, which cannot be replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def can_write(path: Path) -> bool:
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        return False
    folder = path.resolve().parent
    return _is_stream(path) or (folder.is_dir() and os.access(folder, os.W_OK))


def write_atomically(path: Path, text: str) -> None:
    """Replace the file in one step. Readers see either all of the old text or all of the new."""
    if _is_stream(path):
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        with open(os.path.join(folder, "new"), "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, file.name)
        os.replace(file.name, target)
