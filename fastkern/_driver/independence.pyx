"""Decides whether the calls of a batch can run in any order."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stddef cimport ptrdiff_t
from libc.stdlib cimport qsort

from fastkern._core.arrays cimport describe, is_array
from fastkern._core.call cimport fk_array, fk_byte_range
from fastkern._core.runtime cimport span_of
from fastkern._interop.context cimport InteropContext, open_context
from fastkern._interop.torch_tensors cimport READ

import numpy as np

cnp.import_array()

cdef tuple IMMUTABLE = (
    int, float, complex, str, type, type(None), type(np._NoValue), np.number, np.bool_, np.dtype)

cdef enum:
    EVERY_CALL = -1

cdef struct Access:
    fk_byte_range memory
    Py_ssize_t call
    bint writes


cdef int by_start(const void *first, const void *second) noexcept nogil:
    cdef ptrdiff_t a = (<Access *>first).memory.start, b = (<Access *>second).memory.start
    return (a > b) - (a < b)


cdef bint locate(Access *access, value, Py_ssize_t call, bint writes) except -1:
    """False if the value could share memory with another, but does not tell where its own is."""
    access[0] = Access(fk_byte_range(0, 0), call, writes)
    cdef fk_array array
    cdef InteropContext context = None if is_array(value) else open_context(value, None)
    if context is not None:
        if context.framework.tensors is not None and (value.is_neg() or value.is_conj()):
            return False  # It would be imported as a copy.
        try:
            value = context.import_argument(value, READ)
        except Exception:  # The call itself will raise this, with the array's position.
            return False
    if is_array(value):
        array = describe(value)
        access.memory = span_of(&array)
        return True
    if type(value) is list or type(value) is tuple:
        return all([issubclass(kind, IMMUTABLE) for kind in set(map(type, value))])
    return isinstance(value, IMMUTABLE)


cdef bint has_conflict(Access *accesses, Py_ssize_t count) noexcept:
    """Whether one call writes memory that another reads or writes."""
    cdef Access write = Access(fk_byte_range(0, 0), EVERY_CALL, True), read = write
    cdef ptrdiff_t second_end = 0  # of the reads so far; `read` is the one that ends last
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


cdef inline bint add_access(Access *accesses, Py_ssize_t *count, value, Py_ssize_t call,
                            bint writes) except -1:
    count[0] += 1
    return locate(&accesses[count[0] - 1], value, call, writes)


cdef bint are_independent(Op op, tuple arrays, tuple outs, tuple shared) except -1:
    """True only if each `out` is known not to overlap any other call's arguments. Every call reads
    the `shared` arguments."""
    cdef Py_ssize_t i, calls = len(arrays), count = 0
    # Records of one operation all hold the same number of arrays.
    cdef tuple parts = op.arrays_in(arrays[0]) if calls else None
    cdef Py_ssize_t most = calls * (2 if parts is None else 1 + len(parts)) + len(shared)
    cdef Access *accesses = <Access *>PyMem_RawMalloc(most * sizeof(Access))
    if accesses == NULL:
        raise MemoryError(f"no room to compare {calls} arrays")
    try:
        for i in range(calls):
            if not add_access(accesses, &count, outs[i], i, True):
                return False
            if parts is None and not add_access(accesses, &count, arrays[i], i, False):
                return False
            for value in () if parts is None else op.arrays_in(arrays[i]):
                if not add_access(accesses, &count, value, i, False):
                    return False
        for value in shared:
            if not add_access(accesses, &count, value, EVERY_CALL, False):
                return False
        return not has_conflict(accesses, count)
    finally:
        PyMem_RawFree(accesses)
