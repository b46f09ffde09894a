"""The copies and casts that take one array and return a new object."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport Py_INCREF
from libc.stddef cimport ptrdiff_t

from fastkern._copy.frame cimport (
    clear_gaps, has_cast_kernel, is_record_with_gaps, make_cast, report_out_of_range, why_no_kernel,
    write_first_items)
from fastkern._copy.transfer cimport download
from fastkern._core cimport call as c
from fastkern._core.arrays cimport (
    ArrayView, dense_strides, describe, dtype_of, is_contiguous, is_memmap,
    is_trivially_copyable, strides_like)
from fastkern._core.dtypes cimport are_equivalent, as_dtype, is_swapped, itemsize_of, numpy_dtype
from fastkern._core.runtime cimport (
    prefer_huge_pages, record_noop_route, record_numpy_route, run_frame)
from fastkern._driver.driver cimport (
    Call, describe_operand, run_copy, start_copy, submit, take_words)
from fastkern._interop.context cimport InteropContext, is_on_gpu
from fastkern._interop.frameworks cimport is_dask_array
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, READ

import operator
from functools import partial

import numpy as np

from fastkern._copy import primitive
from fastkern._copy.dask import compute_first_items
from fastkern._driver.specs import InputAxis, ResultSpec
from fastkern._interop.containers import is_masked, to_plain

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    int PyArray_OrderConverter(order, cnp.NPY_ORDER *converted) except 0
    object PyArray_NewLikeArray(cnp.ndarray model, cnp.NPY_ORDER order, void *dtype, bint subok)


cdef const char *CONVERTS = b"no kernel casts between these dtypes"
# It is bound now, because a program may replace NumPy's functions by fastkern's.
cdef object numpy_copy = np.copy


cdef inline cnp.NPY_ORDER read_order(order, cnp.NPY_ORDER default) except *:
    PyArray_OrderConverter(order, &default)
    return default


cdef inline object copy_in_order(Op op, Call *call, InteropContext context, a, c.fk_array source,
                                 cnp.NPY_ORDER order):
    """`source` describes `a`."""
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    dtype = dtype_of(a)
    if context is None:
        result = PyArray_NewLikeArray(<cnp.ndarray>a, order, NULL, False)
    else:
        result = context.allocate(
            dtype, source.ndim, source.shape,
            strides_like(strides, &source, order, source.shape, source.itemsize))
    cdef c.fk_call *frame = start_copy(call.frame, context, describe(result), source)
    if not is_record_with_gaps(dtype):
        return submit(op, call, result)
    run_frame(frame)
    clear_gaps(context, frame.outputs[0], dtype)
    return result


@cython.final
cdef class Copy(Op):
    def __init__(self):
        self.name, self.use = "copy", DIFFERENTIABLE
        self.n_arguments = sizeof(CopyArguments) // sizeof(PyObject *)

    cdef object run(self, Call *call, InteropContext context, a, out):
        cdef const CopyArguments *given = <CopyArguments *>call.arguments
        subok = <object>given.subok
        if not is_trivially_copyable(a) or not (
                subok is False or context is not None or (subok is True and not is_memmap(a))):
            return NotImplemented
        cdef cnp.NPY_ORDER order = read_order(<object>given.order, cnp.NPY_KEEPORDER)
        return copy_in_order(self, call, context, a, describe_operand(call, a), order)

    cdef object fallback(self, a, out, void *arguments):
        cdef const CopyArguments *given = <CopyArguments *>arguments
        order, subok = <object>given.order, <object>given.subok
        record_numpy_route(why_no_kernel(a, b"no kernel keeps a subclass"))
        if subok is not False:
            return numpy_copy(a, order=order, subok=subok)
        return numpy_copy(a) if order == "K" else numpy_copy(a, order=order)

    cdef object lazy(self, a, out, void *arguments):
        cdef const CopyArguments *given = <CopyArguments *>arguments
        (spec,) = self.result_specs(a.ndim, a.dtype, arguments)
        return a.map_blocks(self.function, <object>given.order, bool(<object>given.subok),
                            dtype=spec.dtype)

    cdef object trace(self, tracer, a, void *arguments):
        order = <object>(<CopyArguments *>arguments).order
        return primitive.cast(tracer, self.name, a, None, order)

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        read_order(<object>(<CopyArguments *>arguments).order, cnp.NPY_KEEPORDER)
        return [ResultSpec(dtype, [InputAxis(axis) for axis in range(ndim)])]


cdef object cast_in_order(Op op, Call *call, InteropContext context, a, c.fk_array source, dtype,
                          cnp.NPY_ORDER order, bint saturates):
    """`source` describes `a`. Returns NotImplemented if no kernel casts it to `dtype`."""
    cdef ptrdiff_t strides[c.FK_MAX_DIMS]
    if not has_cast_kernel(context, dtype, dtype_of(a)):
        return NotImplemented
    if context is None:
        dtype = dtype if cnp.PyArray_DescrCheck(dtype) else numpy_dtype(dtype)
        Py_INCREF(dtype)  # NumPy steals this reference.
        result = PyArray_NewLikeArray(<cnp.ndarray>a, order, <void *>dtype, False)
    elif is_swapped(dtype):
        raise TypeError(f"only a NumPy array can have the byte order of {dtype}")
    else:
        result = context.allocate(
            dtype, source.ndim, source.shape,
            strides_like(strides, &source, order, source.shape, itemsize_of(dtype)))
    start_copy(call.frame, context, describe(result), source)
    make_cast(call.frame, dtype, dtype_of(a), saturates)
    return submit(op, call, result)


cdef class CastingOp(Op):
    cdef object complete(self, const c.fk_call *frame, c.fk_status status, result):
        if status == c.FK_OVERFLOW:
            report_out_of_range(frame)
        return result


cdef int check_device(device, InteropContext context, a) except -1:
    own = "cpu" if context is None else getattr((<ArrayView>a).original, "device", "cpu")
    if device != own and str(device) != str(own):
        raise ValueError(f"astype does not move an array from {own} to {device}; "
                         "leave out device, and move the array with to_device or copyto")
    return 0


cdef inline bint satisfies_order(a, cnp.NPY_ORDER order) noexcept:
    return (order == cnp.NPY_KEEPORDER or (order != cnp.NPY_CORDER and is_contiguous(a, True))
            or (order != cnp.NPY_FORTRANORDER and is_contiguous(a, False)))


@cython.final
cdef class AsType(CastingOp):
    def __init__(self):
        self.name, self.use = "astype", DIFFERENTIABLE
        self.n_arguments = sizeof(CastArguments) // sizeof(PyObject *)

    cdef object run(self, Call *call, InteropContext context, a, out):
        cdef const CastArguments *given = <CastArguments *>call.arguments
        if not is_trivially_copyable(a):
            return NotImplemented
        if <object>given.device is not None:
            check_device(<object>given.device, context, a)
        dtype = as_dtype(<object>given.dtype)
        cdef cnp.NPY_ORDER order = read_order(<object>given.order, cnp.NPY_KEEPORDER)
        cdef bint saturates = <object>given.saturate, copies = <object>given.copy
        cdef c.fk_array source = describe_operand(call, a)
        if saturates or not are_equivalent(dtype, dtype_of(a)):
            return cast_in_order(self, call, context, a, source, dtype, order, saturates)
        if not copies and satisfies_order(a, order):
            record_noop_route(is_on_gpu(context), b"the array has that dtype already")
            return a
        if dtype is not dtype_of(a) and has_cast_kernel(context, dtype, dtype_of(a)):
            # The two are equal, but the result has to be of the one that was asked for.
            return cast_in_order(self, call, context, a, source, dtype, order, False)
        return copy_in_order(self, call, context, a, source, order)

    cdef object fallback(self, a, out, void *arguments):
        cdef const CastArguments *given = <CastArguments *>arguments
        dtype, copy = numpy_dtype(as_dtype(<object>given.dtype)), <object>given.copy
        if not isinstance(a, (np.ndarray, np.generic)):
            raise TypeError(f"astype takes an array or a NumPy scalar, not a {type(a).__name__}; "
                            "convert it with numpy.asarray, or use its own astype")
        if <object>given.device is not None:
            check_device(<object>given.device, None, a)
        if <object>given.saturate and isinstance(a, np.generic):
            return self.function(np.asarray(a), dtype, saturate=True)[()]
        if <object>given.saturate:
            raise TypeError(f"astype cannot saturate from {a.dtype} to {dtype} in a "
                            f"{type(a).__name__}; that needs a plain array, and two real dtypes or "
                            "two complex ones")
        record_numpy_route(why_no_kernel(a, CONVERTS))
        return a.astype(dtype, order=<object>given.order, copy=copy)

    cdef int refuse_on_gpu(self, a, out, void *arguments) except -1:
        (spec,) = self.result_specs(a.ndim, a.dtype, arguments)
        raise TypeError(f"no GPU kernel casts {a.dtype} to {spec.dtype}")

    cdef object lazy(self, a, out, void *arguments):
        cdef const CastArguments *given = <CastArguments *>arguments
        options = {"order": <object>given.order, "saturate": bool(<object>given.saturate)}
        empty = self.function(np.empty((0,) * a.ndim, a.dtype) if a.ndim else np.zeros((), a.dtype),
                              <object>given.dtype, device=<object>given.device, **options)
        return a.map_blocks(partial(self.function, **options), empty.dtype, meta=empty)

    cdef object trace(self, tracer, a, void *arguments):
        cdef const CastArguments *given = <CastArguments *>arguments
        dtype = <object>given.dtype
        return primitive.cast(tracer, self.name, a, float if dtype is None else dtype,
                              <object>given.order, <object>given.saturate, <object>given.copy,
                              <object>given.device)

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        cdef const CastArguments *given = <CastArguments *>arguments
        read_order(<object>given.order, cnp.NPY_KEEPORDER)
        return [ResultSpec(as_dtype(<object>given.dtype), [InputAxis(i) for i in range(ndim)])]


@cython.final
cdef class MakeContiguous(CastingOp):
    def __init__(self, str name, bint fortran):
        self.name, self.use, self.numpy_function = name, DIFFERENTIABLE, getattr(np, name)
        self.n_arguments = sizeof(ContiguousArguments) // sizeof(PyObject *)
        self.order = cnp.NPY_FORTRANORDER if fortran else cnp.NPY_CORDER

    cdef object run(self, Call *call, InteropContext context, a, out):
        cdef const ContiguousArguments *given = <ContiguousArguments *>call.arguments
        cdef ptrdiff_t *words
        dtype = <object>given.dtype
        if not is_trivially_copyable(a) or <object>given.like is not None:
            return NotImplemented
        dtype = dtype_of(a) if dtype is None else as_dtype(dtype)
        cdef bint casts = dtype is not dtype_of(a) and not (
            context is not None and are_equivalent(dtype, dtype_of(a)))
        if casts and context is None and are_equivalent(dtype, dtype_of(a)):
            return NotImplemented  # NumPy may return a view.
        cdef c.fk_array source = describe_operand(call, a)
        if source.ndim == 0:
            if context is None:
                return NotImplemented
            words = take_words(call, 2)
            words[0], words[1] = 1, source.itemsize
            source.ndim, source.shape, source.strides = 1, words, words + 1
        elif not casts and is_contiguous(a, self.order == cnp.NPY_FORTRANORDER):
            record_noop_route(is_on_gpu(context), b"the array is contiguous already")
            return a.view(np.ndarray) if is_memmap(a) else a
        if casts:
            return cast_in_order(self, call, context, a, source, dtype, self.order, False)
        return copy_in_order(self, call, context, a, source, self.order)

    cdef object fallback(self, a, out, void *arguments):
        cdef const ContiguousArguments *given = <ContiguousArguments *>arguments
        dtype, like = <object>given.dtype, <object>given.like
        if cnp.PyArray_Check(a) and type(a.base) is ArrayView and dtype is not None:
            dtype = numpy_dtype(as_dtype(dtype))
        record_numpy_route(why_no_kernel(a, CONVERTS if dtype is not None else
                                         <const char *>b"no kernel takes like, or a 0-d array"))
        if like is None:
            return self.numpy_function(a, dtype)
        return self.numpy_function(a, dtype, like=like)

    cdef int refuse_on_gpu(self, a, out, void *arguments) except -1:
        (spec,) = self.result_specs(a.ndim, a.dtype, arguments)
        raise TypeError(f"no GPU kernel casts {a.dtype} to {spec.dtype}, or takes `like`")

    cdef object lazy(self, a, out, void *arguments):
        if <object>(<ContiguousArguments *>arguments).like is not None:
            return NotImplemented
        (spec,) = self.result_specs(a.ndim, a.dtype, arguments)
        return (a if a.ndim else a.reshape(1)).map_blocks(
            self.function, spec.dtype, dtype=spec.dtype)

    cdef object trace(self, tracer, a, void *arguments):
        cdef const ContiguousArguments *given = <ContiguousArguments *>arguments
        if <object>given.like is not None:
            raise NotImplementedError(f"{self.name} cannot be traced with `like`; leave it out")
        return primitive.cast(tracer, self.name, a if a.ndim else a.reshape(1), <object>given.dtype,
                              "F" if self.order == cnp.NPY_FORTRANORDER else "C")

    cdef list result_specs(self, int ndim, dtype, void *arguments):
        given = <object>(<ContiguousArguments *>arguments).dtype
        axes = [InputAxis(axis) for axis in range(ndim)] or [1]
        return [ResultSpec(dtype if given is None else as_dtype(given), axes)]


cdef inline bint is_fortran_order(a, cnp.NPY_ORDER order) noexcept:
    return order == cnp.NPY_FORTRANORDER or (
        order == cnp.NPY_ANYORDER and is_contiguous(a, True) and not is_contiguous(a, False))


cdef inline cnp.NPY_ORDER read_bytes_order(const BytesArguments *given) except *:
    order = <object>given.order
    if order is "C":  # no-cython-lint: the default is known by identity, which is quickest
        return cnp.NPY_CORDER
    return read_order(order, cnp.NPY_CORDER)


cdef inline ptrdiff_t items_within(limit, ptrdiff_t size) except -1:
    if limit is None:
        return size
    limit = operator.index(limit)
    if limit < 0:
        raise ValueError(f"tobytes needs a limit of 0 or more, not {limit}")
    return limit if limit < size else size


cdef inline void reverse_axes(c.fk_array *array) noexcept:
    """The array has its own copy of its shape and strides."""
    cdef ptrdiff_t *shape = <ptrdiff_t *>array.shape
    cdef ptrdiff_t *strides = <ptrdiff_t *>array.strides
    cdef int axis, last = array.ndim - 1
    for axis in range(array.ndim // 2):
        shape[axis], shape[last - axis] = shape[last - axis], shape[axis]
        strides[axis], strides[last - axis] = strides[last - axis], strides[axis]


cdef inline bytes new_bytes(ptrdiff_t nbytes):
    cdef bytes result = PyBytes_FromStringAndSize(NULL, nbytes)
    if nbytes >= 1 << 20:  # A small result is spared the call.
        prefer_huge_pages(PyBytes_AS_STRING(result), nbytes)
    return result


cdef inline bytes first_bytes(InteropContext context, c.fk_array source, bint is_dense, dtype,
                              ptrdiff_t count):
    """Returns the first `count` items in C order, in which `source` may be dense. It copies at
    once, even in a batch."""
    cdef ptrdiff_t nbytes = count * source.itemsize, one = 1
    cdef bytes result = new_bytes(nbytes)
    cdef char *target = PyBytes_AS_STRING(result)
    if is_on_gpu(context):
        download(context, target, source, count)
    elif nbytes == 0 or is_dense:
        run_copy(None, c.fk_array(target, &nbytes, &one, 1, 1, c.FK_BYTES),
                 c.fk_array(source.data, &nbytes, &one, 1, 1, c.FK_BYTES))
    else:
        write_first_items(None, target, source, count)
    if is_record_with_gaps(dtype):
        clear_gaps(None, c.fk_array(target, &count, &source.itemsize, source.itemsize, 1,
                                    c.FK_BYTES), dtype)
    return result


@cython.final
cdef class ToBytes(Op):
    def __init__(self):
        self.name, self.use = "tobytes", READ
        self.n_arguments = sizeof(BytesArguments) // sizeof(PyObject *)

    cdef object run(self, Call *call, InteropContext context, a, out):
        cdef const BytesArguments *given = <BytesArguments *>call.arguments
        if not is_trivially_copyable(a):
            return NotImplemented
        cdef cnp.NPY_ORDER order = read_bytes_order(given)
        cdef c.fk_array source = describe_operand(call, a)
        cdef ptrdiff_t size = c.fk_array_size(&source)
        cdef ptrdiff_t count = items_within(<object>given.limit, size)
        dtype = dtype_of(a)
        cdef bint fortran = is_fortran_order(a, order)
        if fortran:
            reverse_axes(&source)
        if call.batch == NULL or count < size or is_on_gpu(context) or is_record_with_gaps(dtype):
            return first_bytes(context, source, is_contiguous(a, fortran), dtype, count)
        cdef bytes result = new_bytes(count * source.itemsize)
        cdef ptrdiff_t *strides = take_words(call, source.ndim)
        cdef c.fk_call *frame = start_copy(call.frame, None, source, source)
        dense_strides(strides, source.ndim, source.shape, source.itemsize, False)
        frame.outputs[0].data, frame.outputs[0].strides = PyBytes_AS_STRING(result), strides
        return submit(self, call, result)

    cdef object fallback(self, a, out, void *arguments):
        """A masked array gives its fill value for each masked item, as its own method does."""
        cdef const BytesArguments *given = <BytesArguments *>arguments
        cdef cnp.NPY_ORDER order = read_bytes_order(given)
        limit = <object>given.limit
        items_within(limit, 0)  # A bad limit is refused before a Dask array is computed.
        if is_dask_array(a) and limit is not None and a.npartitions > 1:
            order = order if order == cnp.NPY_FORTRANORDER else cnp.NPY_CORDER
            a = compute_first_items(a, operator.index(limit), order == cnp.NPY_FORTRANORDER)
        elif is_dask_array(a):
            a = a.compute()
        array = a if is_masked(a) else to_plain(a, "tobytes", "a")
        if array.dtype.hasobject and not isinstance(a, np.ndarray):
            raise TypeError(f"tobytes would give the addresses of the objects in this "
                            f"{type(a).__name__}; pass an array of numbers")
        items = array.T if is_fortran_order(array, order) else array
        if limit is not None:
            items = items.flat[:items_within(limit, items.size)]
        if is_masked(a):
            items = items.filled(a.fill_value)
        if is_record_with_gaps(items.dtype) and not items.dtype.hasobject:
            items = items.view()  # No other thread can set the shape of a new view.
            return first_bytes(None, describe(items), False, items.dtype, items.size)
        record_numpy_route(why_no_kernel(a, CONVERTS))
        return items.tobytes()
