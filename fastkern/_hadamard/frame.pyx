"""Checks a Hadamard transform's arguments, and turns them into a call frame."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.number cimport PyNumber_Index
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastkern._core cimport call as c
from fastkern._copy.frame cimport run_copy
from fastkern._driver.driver cimport defer, lasting_words
from fastkern._hadamard.integer_sums cimport check_uint64, plan_exact_sums
from fastkern._core.ndarray cimport (
    PyArray_FailUnlessWriteable, bytes_in, dtype_of, has_shape, is_plain, is_stand_in, new_array,
    snapshot_of, view_of)
from fastkern._core.runtime cimport may_overlap, may_overlap_itself, run
from fastkern._interop.torch_tensors cimport SIGNS
from fastkern._interop.context cimport allocates, is_on_gpu, place_of, tensor_as_array, widened_stand_in

import numpy as np

from fastkern._hadamard import matrices
from fastkern._interop.containers import check_subclass, declared_shape, to_plain

cnp.import_array()

cdef dict ORDERS = {"natural": c.FK_NATURAL, "hadamard": c.FK_NATURAL,
                    "sequency": c.FK_SEQUENCY, "dyadic": c.FK_DYADIC}
# The power of the length that divides the forward transform, in halves.
cdef dict NORMS = {"backward": 0, "ortho": 1, "forward": 2}
cdef dict WORK_TYPES = {c.FK_FLOAT32: np.dtype("f4"), c.FK_FLOAT64: np.dtype("f8"),
                        c.FK_INT32: np.dtype("i4"), c.FK_INT64: np.dtype("i8")}


cdef str name_of(const Transform *t):
    return t.name.decode()


cdef inline bint is_integer(c.fk_dtype dtype) noexcept:
    return dtype <= c.FK_UINT64


cdef inline bint is_double(c.fk_dtype dtype) noexcept:
    return dtype == c.FK_FLOAT64 or dtype == c.FK_COMPLEX128


cdef object as_array(const Transform *t, value, str what, bint on_gpu):
    """A plain array in native byte order. What is on a GPU is plain already."""
    if on_gpu:
        raise TypeError(f"{name_of(t)} cannot swap the bytes of {what} on a GPU; convert "
                        f"{value.dtype} to native byte order on the host first")
    array = to_plain(tensor_as_array(value), name_of(t), what)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


cdef object start_transform(Transform *t, const char *name, Visit visit, x, bint inverse):
    """Returns the input as an array, which the frame borrows."""
    t.name = name
    if not is_plain(x) or cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>x):
        x = as_array(t, x, "x", is_on_gpu(visit))
    t.call.op, t.call.input = c.FK_HADAMARD, snapshot_of(<cnp.ndarray>x, t.input_words)
    if t.call.input.dtype >= c.FK_TIME:
        raise TypeError(f"{name_of(t)} cannot transform {x.dtype}; convert it to a bool, integer, "
                        "float or complex type of at most 64 bits per part")
    cdef int axis
    for axis in range(t.call.input.ndim):
        t.shape[axis] = t.call.input.shape[axis]
    memset(&t.call.hadamard, 0, sizeof(t.call.hadamard))
    t.call.hadamard.inverse = inverse
    return x


cdef ptrdiff_t read_length(const Transform *t, str what, value) except -1:
    value = PyNumber_Index(value)
    if value < 1:
        raise ValueError(f"{name_of(t)} needs {what} of at least 1, not {value}")
    if value > PY_SSIZE_T_MAX:
        raise ValueError(f"{name_of(t)} cannot hold {what} of {value}")
    return value


cdef int add_axis(Transform *t, axis, n) except -1:
    """Has `axis` transformed, at length `n` unless that is None. Returns its position."""
    cdef int ndim = t.call.input.ndim
    cdef int overflow = 0
    cdef long position = PyLong_AsLongAndOverflow(axis, &overflow)
    if overflow or not -ndim <= position < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    if position < 0:
        position += ndim
    if t.call.hadamard.axes >> position & 1:
        raise ValueError(f"{name_of(t)} was given axis {position} twice")
    t.call.hadamard.axes |= <uint64_t>1 << position
    if n is not None:
        t.shape[position] = read_length(t, "a length", n)
    elif t.shape[position] == 0:
        raise ValueError(f"{name_of(t)} cannot transform axis {position}, which has length 0")
    return position


cdef inline ptrdiff_t length_on(const Transform *t, int axis) noexcept:
    return t.call.hadamard.block if t.call.hadamard.block else t.shape[axis]


cdef object find_base(Transform *t, int axis, matrix):
    """Returns what owns the base matrix's memory."""
    cdef c.fk_hadamard_params *args = &t.call.hadamard
    cdef ptrdiff_t length = length_on(t, axis)
    cdef bint power_of_two = length & (length - 1) == 0
    cdef bint is_own = matrix is not None and not isinstance(matrix, str)
    if args.order != c.FK_NATURAL and is_own:
        raise ValueError("sequency and dyadic order are defined only for the built-in matrix of a "
                         "power of two; leave out matrix, or use order='natural'")
    if args.order != c.FK_NATURAL and not power_of_two:
        raise matrices.order_error(length, args.block != 0)
    if is_own:
        matrices.check_shape(declared_shape(matrix))
        base = matrices.from_user(as_array(t, matrix, "matrix", False), length, args.inverse)
    elif matrix is not None and matrix != "quarot":
        raise ValueError(f"matrix must be None, 'quarot' or a Hadamard matrix, not {matrix!r}")
    elif power_of_two:
        return None
    else:
        base = matrices.built_in(length, matrix is not None, args.inverse)
        if base is None:
            raise matrices.length_error(name_of(t), t.shape[axis], args.block)
    if args.bases == NULL:
        args.bases = <fk_base_matrix *>memset(t.bases, 0, t.call.input.ndim * sizeof(t.bases[0]))
    t.bases[axis] = fk_base_matrix(base[0], <const uint8_t *>PyBytes_AS_STRING(base[1]))
    return base[1]


cdef int read_choice(dict choices, str what, value) except -1:
    if isinstance(value, str) and value in choices:
        return choices[value]
    raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


cdef int check_signs_shape(const Transform *t, shape, int axis) except -1:
    if shape is not None and shape != (t.shape[axis],) and shape != (length_on(t, axis),):
        of_block = f" or the block's {t.call.hadamard.block}" if t.call.hadamard.block else ""
        raise ValueError(f"signs must be a vector of the axis's length {t.shape[axis]}{of_block}, "
                         f"not of shape {shape}")
    return 0


cdef object read_signs(Transform *t, Visit visit, signs, int axis):
    cdef c.fk_hadamard_params *args = &t.call.hadamard
    if visit is not None:
        signs = visit.borrow(signs, SIGNS)
        args.signs_are_on_gpu = visit.holds_on_gpu(signs)
    if not cnp.PyArray_CheckExact(signs) or cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>signs):
        check_signs_shape(t, declared_shape(signs), axis)
        signs = as_array(t, signs, "signs", args.signs_are_on_gpu)
    cdef c.fk_dtype dtype = dtype_of((<cnp.ndarray>signs).descr)
    if dtype == c.FK_BOOL:
        raise TypeError("signs must not be bool, since False would multiply by 0; "
                        "pass np.where(bits, -1, 1)")
    if dtype > c.FK_FLOAT64:
        raise TypeError(f"signs must be real numbers, not {signs.dtype}")
    check_signs_shape(t, signs.shape, axis)
    return widened_stand_in(signs) if is_stand_in(signs) and not args.signs_are_on_gpu else signs


cdef inline cnp.dtype choose_types(Transform *t, cnp.ndarray x, dtype, int halves, scale, signs):
    """Sets the working type, and returns the result's."""
    cdef c.fk_dtype source = t.call.input.dtype
    cdef bint floating_signs = signs is not None and signs.dtype.kind not in "iu"
    cdef cnp.dtype result = x.descr
    if dtype is not None:
        result = np.dtype(dtype)
    elif is_integer(source):
        fractional = halves != 0 or scale is not None or floating_signs
        result = WORK_TYPES[c.FK_FLOAT64 if fractional else c.FK_INT64]
    cdef c.fk_dtype target = dtype_of(result)
    if target == c.FK_INT32 or target == c.FK_INT64:
        if not is_integer(source) or floating_signs:
            raise TypeError(f"dtype={result} needs integer input and signs; use a floating dtype")
        if halves == 1 or scale is not None:
            raise ValueError(f"dtype={result} allows neither scale nor norm='ortho'; "
                             "use a floating dtype")
        t.call.hadamard.work = target
    elif is_integer(target) or target >= c.FK_TIME:
        raise TypeError(f"{name_of(t)} cannot give {result}; use int32, int64, or a float or "
                        "complex type of at most 64 bits per part, in native byte order")
    elif c.fk_is_complex(source) and not c.fk_is_complex(target):
        raise TypeError(f"dtype={result} would drop the imaginary part; transform x.real instead")
    else:
        doubles = is_double(source) or is_double(target)
        t.call.hadamard.work = c.FK_FLOAT64 if doubles else c.FK_FLOAT32
    return result


cdef inline double count_terms(const Transform *t) noexcept:
    cdef double length = 1
    cdef int axis
    for axis in range(t.call.input.ndim):
        length *= length_on(t, axis) if t.call.hadamard.axes >> axis & 1 else 1
    return length


cdef inline int set_scaling(Transform *t, int halves, scale) except -1:
    cdef c.fk_hadamard_params *args = &t.call.hadamard
    args.factor, args.divisor = 1, 1
    if halves and is_integer(args.work):
        args.divisor = <int64_t>min(count_terms(t), 2.0 ** 62)
    elif halves:
        args.factor = 1 / (sqrt(count_terms(t)) if halves == 1 else count_terms(t))
    if scale is not None:
        if type(scale) is not float:
            scale = read_scale(t, scale)
        args.factor *= <double>scale
    return 0


cdef object read_scale(const Transform *t, scale):
    shape = declared_shape(scale)
    if shape is not None and any([extent != 1 for extent in shape]):
        raise TypeError(f"scale must be a real number, not an array of shape {shape}")
    # Another library's array converts itself to a float, wherever it lives.
    scale = tensor_as_array(scale)
    is_foreign = hasattr(scale, "__dlpack__") and not cnp.PyArray_Check(scale)
    if hasattr(scale, "__array__") and not is_foreign:
        scale = to_plain(scale, name_of(t), "scale")
    if np.iscomplexobj(scale):
        raise TypeError(f"scale must be a real number, not {scale!r}")
    return scale


cdef cnp.dtype plan_integers(Transform *t, Visit visit, cnp.dtype result, dtype, int halves, signs,
                             matrix, out):
    """Only unscaled sums may wrap, in int64 or in the dtype that the caller names. Returns the
    result's dtype, which the caller's library may narrow."""
    cdef cnp.dtype kept = result
    if dtype is None:
        check_uint64(&t.call, t.shape, visit, signs)
    if visit is not None and out is None:
        kept = visit.library.kept_dtype(result)
    if halves or kept.itemsize != result.itemsize:
        t.call.hadamard.work = dtype_of(kept)
        plan_exact_sums(&t.call, t.shape, visit, signs, count_terms(t),
                        matrix is not None and not isinstance(matrix, str))
    return kept


cdef int check_out(Transform *t, out, cnp.dtype dtype) except -1:
    """Also makes it the frame's output."""
    if not cnp.PyArray_Check(out):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if not is_plain(out):
        check_subclass(out, name_of(t), "out")
    cdef c.fk_array view = snapshot_of(<cnp.ndarray>out, t.out_words)
    cdef bint is_packed = cnp.PyArray_ISONESEGMENT(<cnp.ndarray>out)
    cdef int axis
    if not has_shape(&view, t.call.input.ndim, t.shape):
        shape = tuple([t.shape[axis] for axis in range(t.call.input.ndim)])
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if view.dtype != dtype_of(dtype):
        raise TypeError(f"out has dtype {out.dtype}, but the result is {dtype}; "
                        "the dtype argument chooses another")
    PyArray_FailUnlessWriteable(<cnp.ndarray>out, b"out")
    if not is_packed and may_overlap_itself(&view):
        raise ValueError(f"out has strides {out.strides}, under which its items may overlap")
    t.call.out = view
    return 0


cdef inline object new_result(const Transform *t, Visit visit, cnp.ndarray x, cnp.dtype dtype):
    """It follows the input's layout, as numpy.fft's results do."""
    cdef int axis
    if allocates(visit):
        return visit.allocate_like(x, cnp.NPY_KEEPORDER, dtype, t.shape)
    if cnp.PyArray_IS_C_CONTIGUOUS(x):
        return new_array(dtype, t.call.input.ndim, t.shape, NULL)
    shape = [t.shape[axis] for axis in range(t.call.input.ndim)]
    return np.empty_like(x, dtype, subok=False, shape=shape)


cdef object convert_on_gpu(const Transform *t, Visit visit, c.fk_array signs):
    """Signs in the working type: their transform along an added axis of length 1."""
    cdef ptrdiff_t[2] shape = [signs.shape[0], 1], strides = [signs.strides[0], 0]
    cdef cnp.ndarray converted = visit.allocate_scratch(WORK_TYPES[t.call.hadamard.work], 2, shape)
    cdef c.fk_call call
    memset(&call, 0, sizeof(call))
    signs.ndim, signs.shape, signs.strides = 2, shape, strides
    call.op, call.place = c.FK_HADAMARD, t.call.place
    call.input, call.out = signs, view_of(converted)
    call.hadamard.axes, call.hadamard.factor, call.hadamard.divisor = 2, 1, 1
    call.hadamard.work = t.call.hadamard.work
    run(&call, 0)
    return converted


cdef object ready_signs(const Transform *t, Batch batch, Visit visit, given, cnp.ndarray signs):
    """The signs as the kernels need them. A batch converts those on the host only once."""
    cdef ptrdiff_t words[2 * FK_MAX_DIMS]
    cdef c.fk_array view = snapshot_of(signs, words)
    cdef const c.fk_hadamard_params *args = &t.call.hadamard
    # A vector that was made for this call is converted anyway, or a batch would keep every one.
    if (view.dtype == args.work and cnp.PyArray_ISCARRAY_RO(signs)
            and not may_overlap(&view, &t.call.out)
            and (batch is None or signs is given or args.signs_are_on_gpu)):
        return signs
    if args.signs_are_on_gpu:
        return convert_on_gpu(t, visit, view)
    work = WORK_TYPES[args.work]
    if batch is None:
        return signs.astype(work)
    if args.work not in batch.converted_signs:
        batch.converted_signs[args.work] = signs.astype(work)
    return batch.converted_signs[args.work]


cdef int defer_transform(const Transform *t, Batch batch, x, signs) except -1:
    cdef c.fk_call *frame = defer(batch, &t.call)
    if frame.hadamard.bases:
        frame.hadamard.bases = <fk_base_matrix *>memcpy(
            lasting_words(batch, 2 * frame.out.ndim), t.bases, frame.out.ndim * sizeof(t.bases[0]))
    if x is not batch.arrays[batch.position]:
        batch.keep(x)
    return batch.keep(signs)


cdef int add_unit_axis(c.fk_call *call, ptrdiff_t *shape, ptrdiff_t *input_strides,
                       ptrdiff_t *out_strides) except -1:
    """The transform along no axis is that along one more axis, of length 1."""
    cdef int axis, ndim = call.out.ndim
    if ndim == FK_MAX_DIMS:
        raise ValueError(f"axes cannot be empty for an array of {ndim} dimensions")
    for axis in range(ndim + 1):
        shape[axis] = call.out.shape[axis] if axis < ndim else 1
        input_strides[axis] = call.input.strides[axis] if axis < ndim else 0
        out_strides[axis] = call.out.strides[axis] if axis < ndim else 0
    call.input.ndim, call.input.shape, call.input.strides = ndim + 1, shape, input_strides
    call.out.ndim, call.out.shape, call.out.strides = ndim + 1, shape, out_strides
    call.hadamard.axes = <uint64_t>1 << ndim
    return 0


cdef int run_real_to_complex(c.fk_call *call) except -1:
    """Two real transforms. That of the zeros still matters: signs and scale can make them -0."""
    cdef ptrdiff_t no_items[FK_MAX_DIMS]
    cdef int axis
    for axis in range(call.input.ndim):  # the first axis to be transformed is all padding
        no_items[axis] = 0 if call.hadamard.axes >> axis == 1 else call.input.shape[axis]
    call.out.dtype = c.FK_FLOAT64 if is_double(call.out.dtype) else c.FK_FLOAT32
    call.out.itemsize //= 2
    run(call, bytes_in(&call.out))
    call.input.shape = no_items
    call.out.data += call.out.itemsize
    return run(call, bytes_in(&call.out))


cdef int refuse_overflow(const Transform *t, Visit visit, cnp.dtype dtype) except -1:
    advice = "use dtype=int64 or float64" if dtype.itemsize == 4 else "use dtype=float64"
    if visit is not None and visit.library.kept_dtype(WORK_TYPES[c.FK_INT64]).itemsize == 4:
        advice = "set jax_enable_x64 for int64 results, or use dtype=float32"
    raise ValueError(f"{name_of(t)} has a result that {dtype} cannot hold; {advice}")


cdef object run_transform(Transform *t, Batch batch, Visit visit, x, norm, order, scale, signs,
                          matrix, dtype, out):
    """Checks the remaining arguments, and only then writes anything. `batch` and `visit` may be
    None."""
    cdef c.fk_hadamard_params *args = &t.call.hadamard
    cdef int axis, last_axis = 0
    cdef int halves = 0 if norm is None else read_choice(NORMS, "norm", norm)
    if args.inverse:
        halves = 2 - halves
    if order is not "natural":  # no-cython-lint: the default is known by identity, which is quickest
        args.order = <c.fk_order>read_choice(ORDERS, "order", order)
    cdef object owners = None
    for axis in range(t.call.input.ndim):
        if args.axes >> axis & 1:
            last_axis = axis
            if matrix is not None or length_on(t, axis) & (length_on(t, axis) - 1):
                owners = (owners, find_base(t, axis, matrix))
                if batch is not None:
                    batch.keep((<tuple>owners)[1])
    if args.block and t.shape[last_axis] % args.block:
        length = t.shape[last_axis]
        raise ValueError(f"block={args.block} does not divide the axis's length {length}; "
                         f"pad with n={length + -length % args.block}")
    t.call.place = place_of(visit)
    given_signs = signs
    if signs is not None:
        signs = read_signs(t, visit, signs, last_axis)
    if dtype is not None and visit is not None:
        dtype = visit.read_dtype(dtype)
    cdef cnp.dtype result_type = choose_types(t, <cnp.ndarray>x, dtype, halves, scale, signs)
    set_scaling(t, halves, scale)
    if out is not None:
        check_out(t, out, result_type)
    if is_integer(args.work):
        result_type = plan_integers(t, visit, result_type, dtype, halves, signs, matrix, out)
    # A call of two frames, of a changed shape, or that may yet be refused is not deferred.
    cdef bint makes_complex = (c.fk_is_complex(dtype_of(result_type))
                               and not c.fk_is_complex(t.call.input.dtype))
    cdef bint is_deferred = (batch is not None and args.axes != 0 and not makes_complex
                             and not args.checks_range)
    cdef c.fk_array given_out = t.call.out
    target = out
    if out is None or args.checks_range or (batch is not None and not is_deferred):
        target = new_result(t, visit, <cnp.ndarray>x, result_type)
        t.call.out = view_of(<cnp.ndarray>target)
    if signs is not None:
        signs = ready_signs(t, batch, visit, given_signs, <cnp.ndarray>signs)
        args.signs = cnp.PyArray_DATA(<cnp.ndarray>signs)
        args.signs_length = cnp.PyArray_SIZE(<cnp.ndarray>signs)

    cdef ptrdiff_t widened[3][FK_MAX_DIMS]
    if args.axes == 0:
        add_unit_axis(&t.call, widened[0], widened[1], widened[2])
    if is_deferred:
        defer_transform(t, batch, x, signs)
    elif makes_complex:
        run_real_to_complex(&t.call)
    elif run(&t.call, bytes_in(&t.call.out)) == c.FK_OVERFLOW:
        refuse_overflow(t, visit, result_type)
    if out is None or target is out:
        return target
    if batch is None:
        run_copy(visit, given_out, view_of(<cnp.ndarray>target))
    else:
        batch.copy_later(visit, out, target)
    return out
