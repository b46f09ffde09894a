"""Runs any operation on NumPy arrays, on other frameworks' arrays, on Dask arrays and in batches.

An operation is a subclass of Op, with one instance for each public function. That function packs
its arguments into a struct of borrowed references, and calls `apply`.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.object cimport PyObject_Call
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.string cimport memset

from fastkern._core.arrays cimport ArrayView, as_ndarray, describe
from fastkern._core.dtypes cimport as_dtype, dtype_of_code
from fastkern._core.runtime cimport prefer_huge_pages, record_dask_route, run_batch
from fastkern._interop.context cimport is_on_gpu, open_context
from fastkern._interop.frameworks cimport JAX, TORCH, XlaBuffer, is_dask_array, unless_mlx
from fastkern._interop.streams cimport memcpy_and_sync
from fastkern._interop.torch_tensors cimport READ, WRITE

from importlib import import_module

import numpy as np

from fastkern._core.errors import TracedArrayError
from fastkern._core.fork_lock import fork_lock

cnp.import_array()

# Given in place of the array, this makes `apply` return the operation with its arguments.
cdef object UNBOUND = object()
cdef dict ops_by_function = {}, functions_by_name = {}


cdef class Op:
    """A subclass sets these attributes, and overrides the methods that it needs.

    name : The name of the public function, for errors.
    n_arguments : The number of references in the struct of arguments.
    n_array_arguments : How many of the first arguments may be arrays, which a batch has to compare
        with each `out`.
    use : What the operation does with its input, which decides the tensors that it refuses.
    """

    cdef tuple arrays_in(self, a):
        """If the input is a record, returns the arrays in it. The first then stands for the input
        in `run`, which finds the record in `call.record`."""
        return None

    cdef object run(self, Call *call, InteropContext context, a, out):
        """Checks the arguments, allocates the results, fills `call.frame` and submits it. Another
        framework's array arrives as an ArrayView, with a context. Returns NotImplemented, with
        nothing written, if no kernel takes the call."""
        return NotImplemented

    cdef object complete(self, const c.fk_call *frame, c.fk_status status, result):
        """Returns the final result, once a submitted frame has run."""
        return result

    cdef object export(self, InteropContext context, result):
        """Closes the context, and returns the final result in the caller's type of array."""
        return context.close(result)

    cdef tuple parts_of(self, result):
        """Returns the arrays in a result, in the order of `result_specs`."""
        return tuple(result) if isinstance(result, tuple) else (result,)

    cdef object fallback(self, a, out, void *arguments):
        """Computes on the host, with NumPy, what `run` declined. No argument is an ArrayView."""
        raise NotImplementedError(f"{self.name} has no kernel for these arguments")

    cdef int refuse_on_gpu(self, a, out, void *arguments) except -1:
        """Raises the error for a call on a GPU that `run` declined."""
        raise TypeError(f"no GPU kernel runs {self.name} on {a.dtype} with these arguments; "
                        "copy the array to the host to have NumPy do it")

    cdef object lazy(self, a, out, void *arguments):
        """Returns the result for a Dask array, or NotImplemented to treat that as any container."""
        return NotImplemented

    cdef object trace(self, tracer, a, void *arguments):
        """Has a Tracer record the call, and returns the result. Returns NotImplemented if the
        operation has no Primitive."""
        return NotImplemented

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        """Returns a ResultSpec for each result. It raises for arguments that suit no such input."""
        return []


def implements(Op op not None):
    """Decorates the public function of an operation. The function itself is not changed."""

    def register(function):
        op.function, ops_by_function[function] = function, op
        functions_by_name[op.name] = function
        op.takes_out = "out" in function.__code__.co_varnames
        return function

    return register


def function_named(str name):
    """For the modules of an operation, which cannot import its public functions."""
    return functions_by_name[name]


cdef Op op_of(function):
    """Returns None for a callable that is not the public function of an operation."""
    return ops_by_function.get(function) if type(function) is type(implements) else None


@cython.final
cdef class BoundOp:
    """An operation with all of its arguments except the array."""

    def result_specs(self, int ndim, dtype):
        """Returns a ResultSpec for each result. The input's dtype may be PyTorch's."""
        return self.op.result_specs(ndim, as_dtype(dtype), PySequence_Fast_ITEMS(self.arguments))

    def run_into(self, a, destinations):
        """Runs the call on a framework's array. The results go to `destinations`, which are new
        arrays of that framework with the shapes of `result_specs`. A result is computed in its
        destination, unless JAX has narrowed its dtype."""
        cdef c.fk_call frame
        cdef ptrdiff_t words[CALL_WORDS]
        cdef Call call = Call(&frame, &words[0], PySequence_Fast_ITEMS(self.arguments), NULL, NULL)
        cdef ArrayView target
        first = first_array(self.op, &call, a)
        cdef InteropContext context = open_context(first, None)
        first = context.import_argument(first, self.op.use)
        context.destinations = [context.import_argument(array, WRITE) for array in destinations]
        if not is_on_gpu(context):
            for target in context.destinations:
                prefer_huge_pages(target.array.data, c.fk_array_bytes(&target.array))
        parts = self.op.parts_of(run_imported(self.op, &call, context, first, None))
        for part, target in zip(parts, context.destinations):
            if part is not target:
                part = part if type(part) is ArrayView else np.asarray(part)
                start_copy(&frame, context, target.array, describe(part)).params.copy.is_cast = True
                run_frame(&frame)
        context.written_tensors = None  # They are new, so autograd has no change to notice.
        context.close(None)

    def trace(self, tracer, a):
        """Has a Tracer record the call."""
        if self.out is not None:
            raise TypeError("a JAX array is immutable, so a traced call takes no `out`")
        return self.op.trace(tracer, a, PySequence_Fast_ITEMS(self.arguments))


def bind(function, /, *args, **kwargs):
    """Returns the BoundOp for ``function(a, *args, **kwargs)``."""
    return bind_arguments(function, args, kwargs)


cdef BoundOp bind_arguments(function, tuple args, dict kwargs):
    return PyObject_Call(function, (UNBOUND,) + args, kwargs)


cdef BoundOp new_bound_op(Op op, out, PyObject **arguments):
    cdef BoundOp bound = BoundOp.__new__(BoundOp)
    bound.op, bound.out = op, out
    bound.arguments = PyTuple_New(op.n_arguments)
    for i in range(op.n_arguments):
        Py_INCREF(<object>arguments[i])
        PyTuple_SET_ITEM(bound.arguments, i, <object>arguments[i])
    return bound


# ---- One call ----

cdef inline object first_array(Op op, Call *call, a):
    arrays = op.arrays_in(a)
    if arrays is None:
        return unless_mlx(a)
    call.record = <PyObject *>a
    return arrays[0]


cdef inline object run_imported(Op op, Call *call, InteropContext context, a, out):
    result = op.run(call, context, a, out)
    if result is not NotImplemented:
        return result
    if is_on_gpu(context):
        op.refuse_on_gpu(a, out, call.arguments)
    if type(a) is ArrayView:  # A bad argument is reported before a missing ml_dtypes is.
        op.result_specs(a.ndim, a.dtype, call.arguments)
    out = tuple([as_ndarray(item) for item in out]) if type(out) is tuple else as_ndarray(out)
    return fall_back(op, call, as_ndarray(a), out)


cdef object tracer_of(InteropContext context):
    """Returns None for a framework that does not trace. A Tracer's module imports its framework,
    and so is imported only now."""
    if context is None or context.framework.kind not in (TORCH, JAX):
        return None
    name = "torch_tracer" if context.framework.kind == TORCH else "jax_tracer"
    with fork_lock:
        return import_module(f"fastkern._driver.{name}").TRACER


cdef object apply_to_other(Op op, Call *call, a, out):
    """For arguments that are not both exact NumPy arrays."""
    if a is UNBOUND:
        return new_bound_op(op, out, <PyObject **>call.arguments)
    whole, a = a, first_array(op, call, a)
    if is_dask_array(a):
        result = op.lazy(whole, out, call.arguments)
        if result is not NotImplemented:
            record_dask_route()
            return result
    cdef InteropContext context = open_context(a, out)
    if context is None:
        keep_alive(call, a)
        return run_imported(op, call, None, a, out)
    try:
        a, target = context.import_input_and_out(a, op.use, out)
        result = run_imported(op, call, context, a, target)
    except TracedArrayError as error:
        refusal = error.with_traceback(None)
    else:
        if call.batch == NULL:
            return op.export(context, result)
        (<Batch>call.batch).contexts.append(((<Batch>call.batch).count, context))
        return result
    tracer = tracer_of(context) if out is None else None
    result = NotImplemented if tracer is None else op.trace(tracer, whole, call.arguments)
    if result is NotImplemented:
        raise refusal
    return result


def read_on_host(XlaBuffer buffer):
    """Returns a copy as a NumPy array. On a GPU, this waits for XLA's stream."""
    cdef InteropContext context = open_context(buffer, None)
    cdef ArrayView view = context.import_argument(buffer, READ)
    if not view.is_on_gpu:
        return as_ndarray(view).copy()
    cdef cnp.ndarray result = np.empty(view.shape, buffer.dtype)
    memcpy_and_sync(context.place, cnp.PyArray_DATA(result), view.array.data, result.nbytes)
    return result


cdef object fall_back(Op op, Call *call, a, out):
    """In a batch, `out` is written only when every call has succeeded."""
    if call.batch == NULL or not (cnp.PyArray_Check(out) and out.flags.writeable):
        return op.fallback(a, out, call.arguments)
    staged = op.fallback(a, out.copy(), call.arguments)
    (<Batch>call.batch).deferred_assignments.append((out, staged))
    return out


@cython.final
cdef class DeferredCopy:
    cdef InteropContext context
    cdef c.fk_array dst
    cdef object out, staged


cdef int copy_to_out(Call *call, InteropContext context, c.fk_array dst, out, staged) except -1:
    """Copies a result that was staged in a temporary into `out`, which `dst` describes. A batch
    does that only when every call has succeeded."""
    if call.batch == NULL:
        return run_copy(context, dst, describe(staged))
    cdef DeferredCopy copy = DeferredCopy.__new__(DeferredCopy)
    copy.context, copy.dst, copy.out, copy.staged = context, dst, out, staged
    (<Batch>call.batch).deferred_copies.append(copy)
    return 0


cdef int fill_with_zeros(InteropContext context, c.fk_array dst) except -1:
    """It runs at once, even in a batch."""
    cdef ptrdiff_t[c.FK_MAX_DIMS] no_strides
    cdef c.fk_array source = dst
    zeros = bytes(dst.itemsize)
    source.data = PyBytes_AS_STRING(zeros)
    source.strides = <ptrdiff_t *>memset(no_strides, 0, sizeof(no_strides))
    if is_on_gpu(context):
        source.data = context.allocate_scratch(
            dtype_of_code(c.FK_UINT8), 1, &dst.itemsize).array.data
        memcpy_and_sync(context.place, source.data, PyBytes_AS_STRING(zeros), dst.itemsize)
    return run_copy(context, dst, source)


# ---- Many calls ----

cdef enum:
    # A batch starts with this many words for each call, which is enough for arrays of four axes.
    USUAL_WORDS = 24
    # It adds blocks of words if that is too few, each for this many calls or more.
    CALLS_PER_BLOCK = 8


@cython.final
cdef class Batch:
    """A number of calls of one operation, which run together once all have been checked."""

    def __cinit__(self, tuple arrays):
        cdef ptrdiff_t capacity = len(arrays)
        cdef ptrdiff_t n_words = capacity * USUAL_WORDS + CALL_WORDS
        self.results, self.kept, self.contexts, self.cache = [None] * capacity, [], [], {}
        self.deferred_copies, self.deferred_assignments = [], []
        self.frames = <c.fk_call *>PyMem_RawMalloc(
            capacity * (sizeof(c.fk_call) + sizeof(c.fk_status) + sizeof(bint))
            + n_words * sizeof(ptrdiff_t))
        if self.frames == NULL:
            raise MemoryError(f"no room for the call frames of {capacity} arrays")
        self.free_words = <ptrdiff_t *>(self.frames + capacity)
        self.end_of_words = self.free_words + n_words
        self.statuses = <c.fk_status *>self.end_of_words
        self.is_deferred = <bint *>(self.statuses + capacity)

    def __dealloc__(self):
        PyMem_RawFree(self.frames)

    cdef int add(self, BoundOp bound, a, out) except -1:
        """The caller keeps `a` and `out` alive until the batch has finished."""
        self.position = self.count
        if self.end_of_words - self.free_words < CALL_WORDS:
            block = PyBytes_FromStringAndSize(
                NULL, CALLS_PER_BLOCK * CALL_WORDS * sizeof(ptrdiff_t))
            self.kept.append(block)
            self.free_words = <ptrdiff_t *>PyBytes_AS_STRING(block)
            self.end_of_words = self.free_words + CALLS_PER_BLOCK * CALL_WORDS
        cdef Call call = Call(&self.frames[self.count], self.free_words,
                              PySequence_Fast_ITEMS(bound.arguments), <PyObject *>self, NULL)
        self.statuses[self.count] = c.FK_OK
        self.results[self.count] = apply_call(bound.op, &call, a, out)
        self.is_deferred[self.count] = self.statuses[self.count] == c.FK_PENDING
        self.free_words = call.free_words
        self.count += 1
        return 0

    cdef int keep_alive(self, value) except -1:
        """Most calls need the same few objects as the call before them, which are not added again.
        """
        cdef ptrdiff_t i
        for i in range(max(len(self.kept) - 4, 0), len(self.kept)):
            if self.kept[i] is value:
                return 0
        self.kept.append(value)
        return 0

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef list finish(self, Op op):
        """Runs the calls and returns their results. After an error, `position` names the call."""
        cdef DeferredCopy copy
        cdef ptrdiff_t i
        run_batch(self.frames, self.statuses, self.count, &self.position)
        for i in range(self.count):
            if self.is_deferred[i]:
                self.position = i
                self.results[i] = op.complete(&self.frames[i], self.statuses[i], self.results[i])
        for copy in self.deferred_copies:
            run_copy(copy.context, copy.dst, describe(copy.staged))
        for out, staged in self.deferred_assignments:
            out[...] = staged
        for self.position, context in self.contexts:
            self.results[self.position] = op.export(context, self.results[self.position])
        return self.results
