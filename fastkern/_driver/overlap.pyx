"""Whether the calls of a batch can run in any order."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport uintptr_t
from libc.stdlib cimport qsort

from fastkern._core.ndarray cimport byte_range, bytes_of_view, is_plain
from fastkern._interop.torch_tensors cimport READ
from fastkern._interop.context cimport Visit, start_visit

import numpy as np

cnp.import_array()

cdef tuple IMMUTABLE = (int, float, complex, str, type, type(None), np.number, np.bool_, np.dtype)
cdef tuple ARRAY_ARGUMENTS = ("signs", "matrix", "scale", "initial", "where")

cdef enum:
    EVERY_CALL = -1

cdef struct Access:
    byte_range memory
    Py_ssize_t call
    bint writes


cdef int by_start(const void *first, const void *second) noexcept nogil:
    cdef uintptr_t a = (<Access *>first).memory.start, b = (<Access *>second).memory.start
    return (a > b) - (a < b)


cdef bint locate(Access *access, value, Py_ssize_t call, bint writes) except -1:
    """False if the value could share memory with another, but does not tell where its own is."""
    access[0] = Access(byte_range(0, 0), call, writes)
    cdef Visit visit = None if is_plain(value) else start_visit(value, None)
    if visit is not None:
        if visit.library.tensors is not None and (value.is_neg() or value.is_conj()):
            return False  # it would be borrowed as a copy
        try:
            value = visit.borrow(value, READ)
        except Exception:  # the call itself will raise it, with the array's position
            return False
    if is_plain(value):
        access.memory = bytes_of_view(<cnp.ndarray>value)
        return True
    if type(value) is list or type(value) is tuple:
        return all([issubclass(kind, IMMUTABLE) for kind in set(map(type, value))])
    return isinstance(value, IMMUTABLE)


cdef bint has_conflict(Access *accesses, Py_ssize_t count) noexcept:
    """Whether one call writes memory that another reads or writes."""
    cdef Access write = Access(byte_range(0, 0), EVERY_CALL, True), read = write
    cdef uintptr_t second_end = 0  # of the reads so far; `read` is the one that ends last
    cdef Py_ssize_t i
    qsort(accesses, count, sizeof(Access), by_start)
    for i in range(count):
        access = accesses[i]
        if access.memory.start == access.memory.end:
            continue
        if access.memory.start < write.memory.end and access.call != write.call:
            return True
        if access.writes:
            if access.memory.start < (second_end if read.call == access.call else read.memory.end):
                return True
            write = access
        elif access.memory.end > read.memory.end:
            second_end, read = read.memory.end, access
        else:
            second_end = max(second_end, access.memory.end)
    return False


cdef bint are_independent(tuple arrays, tuple outs, dict kwargs) except -1:
    """True only if each `out` is known to lie apart from every other call's arguments."""
    cdef list shared = [kwargs[name] for name in ARRAY_ARGUMENTS if name in kwargs]
    cdef Py_ssize_t i, calls = len(arrays), count = 2 * calls + len(shared)
    cdef Access *accesses = <Access *>PyMem_RawMalloc(count * sizeof(Access))
    if accesses == NULL:
        raise MemoryError(f"no room to compare {calls} arrays")
    try:
        for i in range(calls):
            if not (locate(&accesses[2 * i], arrays[i], i, False)
                    and locate(&accesses[2 * i + 1], outs[i], i, True)):
                return False
        for i in range(len(shared)):
            if not locate(&accesses[2 * calls + i], shared[i], EVERY_CALL, False):
                return False
        return not has_conflict(accesses, count)
    finally:
        PyMem_RawFree(accesses)
