"""Chooses how an integer transform sums, so that no sum wraps before it is divided or narrowed.

The choice rests on the largest magnitude in the input. On the host that is measured where it
matters. On a GPU, measuring needs a wait, so the dtype's own limit is assumed unless the range of
the results would have to be checked, which needs a wait too.

In each function, `frame` has its input and parameters, and `shape` is that of the result."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from fastkern._core cimport call as c
from fastkern._core.arrays cimport snapshot
from fastkern._core.dtypes cimport code_of, dtype_of_code
from fastkern._core.runtime cimport run_frame
from fastkern._driver.driver cimport start_frame
from fastkern._hadamard.params cimport fk_hadamard_params, params_of
from fastkern._interop.streams cimport memcpy_and_sync

cnp.import_array()


cdef extern from "fastkern.h" nogil:
    const c.fk_op FK_REDUCE

    enum:
        FK_MIN

    ctypedef struct fk_reduce_params:
        pass

    fk_reduce_params fk_reduce_values_params(uint64_t axes, int kind, int n_extrema)


cdef ptrdiff_t NO_STRIDES[c.FK_MAX_DIMS]
cdef double INT32_LIMIT = 2.0 ** 31
# Just below 2**63, since the bounds that are compared with it are rounded.
cdef double INT64_LIMIT = 2.0 ** 63 * (1 - 2.0 ** -48)

# A plan is one of the first three, and may have the last as well. Each costs more than the one
# before it.
cdef enum:
    INT32_SUMS = 0
    INT64_SUMS = 1
    WIDE_SUMS = 2
    CHECKED = 4


cdef struct Bounds:
    double sum_growth, result_growth  # over the largest magnitude in the input
    bint is_int32, always_fits


cdef uint64_t magnitude_of(uint64_t bits, c.fk_dtype dtype) noexcept:
    """Of the item in the low bytes of `bits`."""
    cdef int unused = 64 - 8 * c.fk_dtype_size(dtype)
    cdef int64_t value = <int64_t>(bits << unused) >> unused
    return -<uint64_t>value if c.fk_is_signed(dtype) and value < 0 else bits << unused >> unused


cdef int find_ends(uint64_t *ends, c.fk_array array, InteropContext context, bint on_gpu) except -1:
    """Puts the minimum and the maximum of an array of integers in the low bytes of two words."""
    cdef c.fk_call frame
    cdef ptrdiff_t ones[c.FK_MAX_DIMS]
    cdef ptrdiff_t i, count = 2
    cdef char *results = <char *>ends
    ends[0] = ends[1] = 0
    if c.fk_array_size(&array) == 0:
        return 0
    if on_gpu:
        results = context.allocate_scratch(dtype_of_code(c.FK_UINT64), 1, &count).array.data
    start_frame(&frame, FK_REDUCE, context if on_gpu else None)
    (<fk_reduce_params *>&frame.params)[0] = fk_reduce_values_params(~(<uint64_t>0), FK_MIN, count)
    frame.inputs[0], frame.n_out = array, count
    for i in range(array.ndim):
        ones[i] = 1
    for i in range(count):
        frame.outputs[i] = c.fk_array(results + i * sizeof(uint64_t), &ones[0], &NO_STRIDES[0],
                                      array.itemsize, array.ndim, array.dtype)
    run_frame(&frame)
    if on_gpu:
        memcpy_and_sync(context.place, ends, results, count * sizeof(uint64_t))
    return 0


cdef bint items_fit(const fk_call *frame, InteropContext context) except -1:
    """Whether the output's signed dtype holds every item of the input."""
    cdef uint64_t ends[2]
    cdef c.fk_dtype dtype = frame.inputs[0].dtype
    cdef uint64_t limit = <uint64_t>1 << 8 * frame.outputs[0].itemsize - 1
    find_ends(ends, frame.inputs[0], context, frame.place.gpu != c.FK_HOST)
    for end in ends:
        is_negative = c.fk_is_signed(dtype) and end >> 8 * c.fk_dtype_size(dtype) - 1 != 0
        if magnitude_of(end, dtype) >= limit + is_negative:
            return False
    return True


cdef int measure(uint64_t *magnitude, c.fk_array array, InteropContext context,
                 bint on_gpu) except -1:
    """Finds the largest magnitude in an array of integers."""
    cdef uint64_t ends[2]
    find_ends(ends, array, context, on_gpu)
    magnitude[0] = max(magnitude_of(ends[0], array.dtype), magnitude_of(ends[1], array.dtype))
    return 0


cdef int measure_input(uint64_t *magnitude, const fk_call *frame, const ptrdiff_t *shape,
                       InteropContext context) except -1:
    """Of the items that lie within `shape`."""
    cdef ptrdiff_t used_shape[c.FK_MAX_DIMS]
    cdef c.fk_array used = frame.inputs[0]
    cdef int axis
    for axis in range(used.ndim):
        used_shape[axis] = min(used.shape[axis], shape[axis])
    used.shape = used_shape
    return measure(magnitude, used, context, frame.place.gpu != c.FK_HOST)


cdef int measure_signs(uint64_t *magnitude, const fk_call *frame, InteropContext context,
                       signs) except -1:
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    return measure(magnitude, snapshot(signs, words), context,
                   params_of(frame).signs_are_on_gpu)


cdef int check_uint64(const fk_call *frame, const ptrdiff_t *shape, InteropContext context,
                      signs) except -1:
    """Refuses input and signs that the default result type, int64, cannot hold."""
    cdef uint64_t in_input = 0, in_signs = 0
    if frame.inputs[0].dtype == c.FK_UINT64 and frame.place.gpu != c.FK_HOST:
        raise TypeError("on a GPU, uint64 input needs an explicit dtype: float64, or int64 for "
                        "sums modulo 2**64")
    if frame.inputs[0].dtype == c.FK_UINT64:
        measure_input(&in_input, frame, shape, context)
    if signs is not None and code_of(signs.dtype) == c.FK_UINT64:
        measure_signs(&in_signs, frame, context, signs)
    if (in_input | in_signs) >> 63:
        raise ValueError(f"int64, the result's dtype, cannot hold the uint64 value "
                         f"{max(in_input, in_signs)}; pass dtype=float64, or dtype=int64 for sums "
                         "modulo 2**64")
    return 0


cdef int plan_for(const Bounds *bounds, double magnitude) noexcept:
    cdef double most = max(magnitude, 1) * bounds.sum_growth
    cdef int plan = (INT32_SUMS if bounds.is_int32 and most < INT32_LIMIT
                     else INT64_SUMS if most < INT64_LIMIT else WIDE_SUMS)
    cdef double limit = INT32_LIMIT if bounds.is_int32 else INT64_LIMIT
    cdef bint fits = bounds.always_fits or magnitude * bounds.result_growth < limit
    return plan if fits else plan | CHECKED


cdef int plan_exact_sums(fk_call *frame, const ptrdiff_t *shape, InteropContext context, signs,
                         double length, bint has_own_matrix) except -1:
    """On entry the working type is the result's. `length` is the number of terms in a sum."""
    cdef fk_hadamard_params *params = params_of(frame)
    cdef ptrdiff_t first_item[c.FK_MAX_DIMS]
    cdef uint64_t magnitude, sign = 1
    cdef Bounds bounds
    cdef int axis
    if signs is not None:
        measure_signs(&sign, frame, context, signs)
    bounds.sum_growth = length * max(sign, <uint64_t>1)
    bounds.result_growth = bounds.sum_growth / params.divisor
    bounds.is_int32 = params.work == c.FK_INT32
    # A mean stays in its terms' range unless every term is negated, as no built matrix does.
    bounds.always_fits = (signs is None and not has_own_matrix and params.divisor == length
                          and c.fk_is_signed(frame.inputs[0].dtype)
                          and frame.inputs[0].itemsize <= c.fk_dtype_size(params.work))
    cdef int plan = plan_for(&bounds, 1 if frame.inputs[0].dtype == c.FK_BOOL else (
        2.0 ** (8 * frame.inputs[0].itemsize - c.fk_is_signed(frame.inputs[0].dtype))))
    if frame.place.gpu != c.FK_HOST:
        if plan & CHECKED:
            measure_input(&magnitude, frame, shape, context)
            plan = plan_for(&bounds, magnitude)
    elif plan != plan_for(&bounds, 0):
        for axis in range(frame.inputs[0].ndim):
            first_item[axis] = 1
        measure_input(&magnitude, frame, first_item, context)
        if plan != plan_for(&bounds, magnitude):  # else the other items cannot change the plan
            measure_input(&magnitude, frame, shape, context)
            plan = plan_for(&bounds, magnitude)
    if plan & WIDE_SUMS and bounds.sum_growth >= INT32_LIMIT:
        raise ValueError("an exact integer transform whose sums exceed 64 bits needs the length "
                         "times the largest sign to be below 2**31; use a floating dtype")
    params.work = c.FK_INT32 if plan == INT32_SUMS else c.FK_INT64
    params.has_wide_sums, params.checks_range = plan & WIDE_SUMS != 0, plan & CHECKED != 0
    return 0
