"""The call frames of many arrays. A public function that is given a Batch in place of its array
checks its arguments against each array, defers the calls, and then runs them all."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from fastkern._copy.frame cimport copy_by_numpy, copy_into
from fastkern._core.call cimport FK_OK
from fastkern._core.ndarray cimport holds_bytes
from fastkern._core.runtime cimport run_many

cnp.import_array()


@cython.final
cdef class Batch:
    def __cinit__(self, tuple arrays not None, tuple outs):
        cdef ptrdiff_t i, words = 0
        self.arrays, self.outs, self.count, self.position = arrays, outs, len(arrays), -1
        self.results = [None] * self.count
        self.kept, self.visits, self.late_copies, self.converted_signs = [], [], [], {}
        for a in arrays:
            words += 2 + 6 * (cnp.PyArray_NDIM(<cnp.ndarray>a) if cnp.PyArray_Check(a) else 0)
        self.calls = <fk_call *>PyMem_RawMalloc(
            self.count * (sizeof(fk_call) + sizeof(fk_status)) + words * sizeof(ptrdiff_t))
        if self.calls == NULL:
            raise MemoryError(f"no room for the call frames of {self.count} arrays")
        self.free_words, self.free_count = <ptrdiff_t *>(self.calls + self.count), words
        self.statuses = <fk_status *>(self.free_words + words)
        for i in range(self.count):
            self.statuses[i] = FK_OK

    def __dealloc__(self):
        PyMem_RawFree(self.calls)

    cdef int add_word_block(self, ptrdiff_t count) except -1:
        block = PyBytes_FromStringAndSize(NULL, count * sizeof(ptrdiff_t))
        self.kept.append(block)
        self.free_words, self.free_count = <ptrdiff_t *>PyBytes_AS_STRING(block), count
        return 0

    cdef int keep(self, owner) except -1:
        """Keeps alive what a frame points into. Most arrays need what the one before did."""
        cdef ptrdiff_t i
        for i in range(max(len(self.kept) - 4, 0), len(self.kept)):
            if self.kept[i] is owner:
                return 0
        self.kept.append(owner)
        return 0

    cdef int copy_later(self, Visit visit, out, temporary) except -1:
        """For a result that has to wait until every call has succeeded."""
        self.late_copies.append((visit, out, temporary))
        return 0

    cdef int run(self) except -1:
        return run_many(self.calls, self.statuses, self.count, &self.position)

    cdef list finish(self):
        for visit, out, temporary in self.late_copies:
            if not (holds_bytes(out) and copy_into(visit, out, temporary)):
                copy_by_numpy(out, temporary, "same_kind", True)
        for self.position, visit in self.visits:
            self.results[self.position] = (<Visit>visit).finish(self.results[self.position])
        return self.results
