cimport cython
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stddef cimport ptrdiff_t

from fastkern._frame cimport FK_PENDING, fk_call, fk_status
from fastkern._visit cimport Visit


@cython.final
cdef class Batch:
    cdef tuple arrays, outs
    cdef list results
    cdef ptrdiff_t count
    cdef ptrdiff_t position  # of the array in hand, or -1
    cdef fk_call *calls
    cdef fk_status *statuses
    cdef ptrdiff_t *free_words
    cdef list kept, visits, late_copies
    cdef dict converted_signs  # by working type

    cdef int keep(self, owner) except -1
    cdef int copy_later(self, Visit visit, out, temporary) except -1
    cdef int run(self) except -1
    cdef list finish(self)


cdef inline object take_up(Batch batch, ptrdiff_t position):
    """Makes an array the one in hand, and returns it."""
    batch.position = position
    return <object>PyTuple_GET_ITEM(batch.arrays, position)


cdef inline object out_in_hand(Batch batch):
    return None if batch.outs is None else batch.outs[batch.position]


cdef inline fk_call *defer(Batch batch, const fk_call *call) noexcept:
    """Keeps the frame of the array in hand. See `lasting` for what it borrows from the stack."""
    batch.statuses[batch.position] = FK_PENDING
    batch.calls[batch.position] = call[0]
    return &batch.calls[batch.position]


cdef inline ptrdiff_t *lasting(Batch batch, const void *words, int count) noexcept:
    """A copy that lasts as long as the batch. An array has room for two words per axis, and two."""
    cdef int i
    for i in range(count):
        batch.free_words[i] = (<const ptrdiff_t *>words)[i]
    batch.free_words += count
    return batch.free_words - count


cdef inline object answer(Batch batch, Visit visit, result):
    """The result in the caller's type. In a batch, that is put off until the calls have run."""
    if visit is None:
        return result
    if batch is None:
        return visit.finish(result)
    batch.visits.append((batch.position, visit))
    return result
