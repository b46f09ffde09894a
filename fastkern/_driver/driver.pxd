cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t

from fastkern._core cimport call as c
from fastkern._core.arrays cimport snapshot
from fastkern._core.runtime cimport run_frame
from fastkern._interop.context cimport InteropContext
from fastkern._interop.torch_tensors cimport Use


cdef enum:
    # The most words that one call may take. It is enough for a dozen shapes or sets of strides.
    CALL_WORDS = 12 * (c.FK_MAX_DIMS + 1)


# One call of an operation on one array. The frame and the words last until the frame has run: they
# are on the stack for a single call, and belong to the batch otherwise.
cdef struct Call:
    c.fk_call *frame
    ptrdiff_t *free_words  # room for shapes, strides and small results; see take_words
    void *arguments  # the operation's own struct of borrowed references
    PyObject *batch  # a Batch, or NULL
    PyObject *record  # the input, if that is a record of arrays; see Op.arrays_in


cdef class Op:
    cdef readonly str name
    cdef readonly object function
    cdef int n_arguments, n_array_arguments
    cdef Use use
    cdef bint takes_out

    cdef tuple arrays_in(self, a)
    cdef object run(self, Call *call, InteropContext context, a, out)
    cdef object complete(self, const c.fk_call *frame, c.fk_status status, result)
    cdef object export(self, InteropContext context, result)
    cdef tuple parts_of(self, result)
    cdef object fallback(self, a, out, void *arguments)
    cdef int refuse_on_gpu(self, a, out, void *arguments) except -1
    cdef object lazy(self, a, out, void *arguments)
    cdef object trace(self, tracer, a, void *arguments)
    cdef list result_specs(self, int ndim, dtype, void *arguments)


@cython.final
cdef class BoundOp:
    cdef Op op
    cdef tuple arguments
    cdef object out


@cython.final
cdef class Batch:
    cdef ptrdiff_t position  # of the array that is being handled
    cdef ptrdiff_t count
    cdef c.fk_call *frames
    cdef c.fk_status *statuses
    cdef bint *is_deferred
    cdef ptrdiff_t *free_words
    cdef ptrdiff_t *end_of_words
    cdef list results, kept, contexts, deferred_copies, deferred_assignments
    cdef dict cache  # An operation may keep here what several arrays need.

    cdef int add(self, BoundOp bound, a, out) except -1
    cdef int keep_alive(self, value) except -1
    cdef list finish(self, Op op)


cdef object apply_to_other(Op op, Call *call, a, out)
cdef object fall_back(Op op, Call *call, a, out)
cdef int copy_to_out(Call *call, InteropContext context, c.fk_array dst, out, staged) except -1
cdef int fill_with_zeros(InteropContext context, c.fk_array dst) except -1
cdef object tracer_of(InteropContext context)
cdef Op op_of(function)
cdef BoundOp bind_arguments(function, tuple args, dict kwargs)


cdef inline object apply_call(Op op, Call *call, a, out):
    if not (cnp.PyArray_CheckExact(a) and (out is None or cnp.PyArray_CheckExact(out))):
        return apply_to_other(op, call, a, out)
    result = op.run(call, None, a, out)
    return fall_back(op, call, a, out) if result is NotImplemented else result


cdef inline object apply(Op op, a, out, void *arguments):
    """Runs an operation on any kind of array. Each public function ends by calling this."""
    cdef c.fk_call frame
    cdef ptrdiff_t words[CALL_WORDS]
    cdef Call call = Call(&frame, &words[0], arguments, NULL, NULL)
    return apply_call(op, &call, a, out)


# ---- For the `run` method of an operation ----

cdef inline ptrdiff_t *take_words(Call *call, int count) noexcept:
    call.free_words += count
    return call.free_words - count


cdef inline c.fk_array describe_operand(Call *call, array) noexcept:
    """Describes an input or output, with a shape and strides that last as long as the frame."""
    cdef c.fk_array described = snapshot(array, call.free_words)
    call.free_words += 2 * described.ndim
    return described


cdef inline c.fk_call *start_frame(c.fk_call *frame, c.fk_op op, InteropContext context) noexcept:
    """Fills in everything but the operands and the parameters, for one input and one output."""
    frame.op, frame.n_in, frame.n_out, frame.sync_for_nan = op, 1, 1, False
    frame.place, frame.allocator = c.fk_device_stream(c.FK_HOST, NULL), NULL
    if context is not None:
        frame.place = context.place
        if context.scratch_framework is not None:
            frame.allocator = &context.allocator
    return frame


cdef inline object submit(Op op, Call *call, result):
    """Runs the frame and returns op.complete(frame, status, result). In a batch, both are put off,
    and this returns `result`."""
    if call.batch == NULL:
        return op.complete(call.frame, <c.fk_status>run_frame(call.frame), result)
    (<Batch>call.batch).statuses[(<Batch>call.batch).count] = c.FK_PENDING
    return result


cdef inline int keep_alive(Call *call, value) except -1:
    """For an object that the frame points into, other than the arguments and the result."""
    return 0 if call.batch == NULL else (<Batch>call.batch).keep_alive(value)


cdef inline c.fk_call *start_copy(c.fk_call *frame, InteropContext context, c.fk_array dst,
                                  c.fk_array src) noexcept:
    """Fills in the frame of a plain copy."""
    start_frame(frame, c.FK_COPY, context)
    frame.inputs[0], frame.outputs[0] = src, dst
    frame.params.copy = c.fk_copy_params(False, False, False, False)
    return frame


cdef inline int run_copy(InteropContext context, c.fk_array dst, c.fk_array src) except -1:
    """Copies at once, even in a batch."""
    cdef c.fk_call frame
    return run_frame(start_copy(&frame, context, dst, src))
