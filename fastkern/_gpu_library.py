"""Finds and opens the GPU library. cffi loads it; the calls are then made from C."""

import os
import sys

from fastkern import _runtime

_FILE_NAME = "libfastkern_metal.dylib" if sys.platform == "darwin" else "libfastkern_cuda.so"
_BUNDLED = os.path.join(os.path.dirname(os.path.abspath(__file__)), _FILE_NAME)


def _chosen_path() -> str:
    return os.environ.get("FASTKERN_GPU_LIBRARY", "").strip()


def prepare_routing() -> None:
    """Give the cost model its rates. Only the CUDA library is left unopened until it may pay."""
    from fastkern import _calibration

    if _chosen_path() or sys.platform == "darwin" or not os.path.exists(_BUNDLED):
        _runtime.attach_gpu()
    _calibration.load_rates()


def open_library() -> tuple[int, str]:
    """Return the address of the library's table, or 0 and the reason why there is none."""
    path = _chosen_path() or _BUNDLED
    if not os.path.isabs(path):  # the current directory must never decide what code runs
        return 0, f"FASTKERN_GPU_LIBRARY must be an absolute path, not {path!r}"
    if path == _BUNDLED and not os.path.exists(path):
        return 0, "fastkern was built without a GPU library"
    try:
        import cffi

        ffi = cffi.FFI()
        ffi.cdef("const void *fk_gpu_open(uint32_t abi_version);")
        library = ffi.dlopen(path, os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_NODELETE)
        table = getattr(library, "fk_gpu_open")(_runtime.GPU_ABI_VERSION)  # noqa: B009
    except (ImportError, OSError, AttributeError) as error:
        return 0, f"the GPU library did not load: {error}"
    if table == ffi.NULL:
        return 0, f"{path} was built for another ABI version than {_runtime.GPU_ABI_VERSION}"
    return int(ffi.cast("uintptr_t", table)), ""
