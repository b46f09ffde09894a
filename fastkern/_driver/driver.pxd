cimport cython
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport FK_PENDING, fk_call, fk_status
from fastkern._core.ndarray cimport with_own_layout
from fastkern._interop.context cimport Visit


cdef enum:
    # Enough for many calls, so that a batch of other libraries' arrays needs few blocks.
    SPARE_WORDS = 4096


@cython.final
cdef class Batch:
    cdef tuple arrays, outs
    cdef list results
    cdef ptrdiff_t count
    cdef ptrdiff_t position  # of the array in hand, or -1
    cdef fk_call *calls
    cdef fk_status *statuses
    cdef ptrdiff_t *free_words
    cdef ptrdiff_t free_count
    cdef list kept, visits, late_copies
    cdef dict converted_signs  # by working type

    cdef int add_word_block(self, ptrdiff_t count) except -1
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


cdef inline ptrdiff_t *lasting_words(Batch batch, int count) except NULL:
    """Room that lasts as long as the batch, for a few words per axis."""
    if count > batch.free_count:
        batch.add_word_block(count + SPARE_WORDS)
    batch.free_words += count
    batch.free_count -= count
    return batch.free_words - count


cdef inline fk_call *defer(Batch batch, const fk_call *call) except NULL:
    """Keeps the frame of the array in hand, with the shapes and strides of its input and out."""
    cdef fk_call *frame = &batch.calls[batch.position]
    cdef ptrdiff_t *words = lasting_words(batch, 2 * (call.input.ndim + call.out.ndim))
    frame[0] = call[0]
    frame.input = with_own_layout(call.input, words)
    frame.out = with_own_layout(call.out, words + 2 * call.input.ndim)
    batch.statuses[batch.position] = FK_PENDING
    return frame


cdef inline object answer(Batch batch, Visit visit, result):
    """The result in the caller's type. In a batch, that is put off until the calls have run."""
    if visit is None:
        return result
    if batch is None:
        return visit.finish(result)
    batch.visits.append((batch.position, visit))
    return result
