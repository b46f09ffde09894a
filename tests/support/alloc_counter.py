"""For scripts that run with native/allocations.c preloaded and PYTHONMALLOC=malloc, under which
Python's own allocations are counted too."""

import ctypes
import gc

shim = ctypes.PyDLL(None)
shim.restart_count.restype = ctypes.c_long


def _count(call):
    shim.restart_count(0)
    result = call()
    return shim.restart_count(0), result


def allocations_in(call):
    """Of a call that has been made before, less those of counting."""
    gc.disable()
    try:
        return min(_count(call)[0] for _ in range(3)) - min(_count(tuple)[0] for _ in range(3))
    finally:
        gc.enable()


def outcomes_of_failures(call):
    """What the call returns, or its MemoryError, as each allocation fails in turn."""
    overhead, failing = min(_count(tuple)[0] for _ in range(3)), 0
    while True:
        failing += 1
        shim.restart_count(failing)
        try:
            outcome = call()
        except MemoryError as error:
            outcome = error
        try:
            made = shim.restart_count(0) - overhead
        except (MemoryError, ctypes.ArgumentError):
            made = 0
        yield outcome
        if made < failing and not isinstance(outcome, MemoryError):
            return
