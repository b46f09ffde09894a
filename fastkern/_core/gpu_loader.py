"""Finds and opens the GPU library. cffi loads it; the calls are then made from C."""

import os
import sys

from fastkern._core.gpu_entry import ffi

_FILE_NAME = "libfastkern_metal.dylib" if sys.platform == "darwin" else "libfastkern_cuda.so"
_BUNDLED = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), _FILE_NAME)
NOT_BUILT = "fastkern was built without a GPU library"


def _chosen_path() -> str:
    return os.environ.get("FASTKERN_GPU_LIBRARY", "").strip()


def chosen_name() -> str:
    """The file name of the library that the environment chose, or "" for the bundled one."""
    return os.path.basename(_chosen_path())


def _without_folders(message: str, path: str) -> str:
    """Users share these messages in reports, and folders can tell who they are."""
    words = message.replace(os.path.dirname(path) + os.sep, "").split(" ")
    return " ".join(word.rpartition(os.sep)[2] for word in words)


def open_library(abi_version: int) -> tuple[int, str]:
    """Return the address of the library's table, or 0 and the reason why there is none."""
    if sys.platform == "win32":
        return 0, NOT_BUILT
    path = _chosen_path() or _BUNDLED
    name = os.path.basename(path)
    if not os.path.isabs(path):  # the current directory must never decide what code runs
        return 0, f"FASTKERN_GPU_LIBRARY must be an absolute path, not a relative one to {name!r}"
    if path == _BUNDLED and not os.path.exists(path):
        return 0, NOT_BUILT
    try:
        library = ffi.dlopen(path, os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_NODELETE)
        table = library.fk_gpu_open(abi_version)
    except UnicodeError:
        return 0, "the GPU library did not load: its path is not valid UTF-8"
    except (OSError, AttributeError, ffi.error) as error:
        return 0, f"the GPU library did not load: {_without_folders(str(error), path)}"
    if table == ffi.NULL:
        return 0, f"{name} was built for another ABI version than {abi_version}; rebuild it"
    return int(ffi.cast("uintptr_t", table)), ""
