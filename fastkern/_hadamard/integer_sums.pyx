"""Chooses how an integer transform sums, so that no sum wraps before it is divided or narrowed.

The choice rests on the largest magnitude in the input. On the host that is measured where it
matters. On a GPU, measuring needs a wait, so the dtype's own limit is assumed unless the range of
the results would have to be checked, which needs a wait too.

In each function, `call` has its input and arguments, and `shape` is that of the result."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from fastkern._core cimport call as c
from fastkern._interop.device_array cimport transfer
from fastkern._core.ndarray cimport bytes_in, snapshot_of
from fastkern._core.runtime cimport run

import numpy as np

cnp.import_array()

cdef cnp.dtype UINT64 = np.dtype(np.uint64)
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


cdef inline bint is_signed(c.fk_dtype dtype) noexcept:
    return c.FK_INT8 <= dtype <= c.FK_INT64


cdef uint64_t magnitude_of(uint64_t bits, c.fk_dtype dtype) noexcept:
    """Of the item in the low bytes of `bits`."""
    cdef int unused = 64 - 8 * c.fk_dtype_size(dtype)
    cdef int64_t value = <int64_t>(bits << unused) >> unused
    return -<uint64_t>value if is_signed(dtype) and value < 0 else bits << unused >> unused


cdef int measure(uint64_t *magnitude, c.fk_array array, Visit visit, bint on_gpu) except -1:
    """Finds the largest magnitude in an array of integers, from its minimum and maximum."""
    cdef c.fk_call call
    cdef uint64_t[2] ends = [0, 0]
    cdef ptrdiff_t i, count = 2
    cdef char *results = <char *>ends
    magnitude[0] = 0
    if bytes_in(&array) == 0:
        return 0
    if on_gpu:
        results = cnp.PyArray_BYTES(visit.allocate_scratch(UINT64, 1, &count))
    memset(&call, 0, sizeof(call))
    call.op, call.input = c.FK_REDUCE, array
    call.place = visit.place if on_gpu else c.fk_device_stream(c.FK_HOST, NULL)
    call.reduce.axes, call.reduce.n_extrema = ~(<uint64_t>0), count
    for i in range(count):
        array.data, array.strides = results + i * sizeof(uint64_t), NO_STRIDES
        call.reduce.extrema[i].kind = c.FK_MAX if i else c.FK_MIN
        call.reduce.extrema[i].values = array
    run(&call, bytes_in(&call.input))
    if on_gpu:
        transfer(visit.place, ends, results, sizeof(ends))
    magnitude[0] = max(magnitude_of(ends[0], array.dtype), magnitude_of(ends[1], array.dtype))
    return 0


cdef int measure_input(uint64_t *magnitude, const fk_call *call, const ptrdiff_t *shape,
                       Visit visit) except -1:
    """Of the items that lie within `shape`."""
    cdef ptrdiff_t used_shape[c.FK_MAX_DIMS]
    cdef c.fk_array used = call.input
    cdef int axis
    for axis in range(used.ndim):
        used_shape[axis] = min(used.shape[axis], shape[axis])
    used.shape = used_shape
    return measure(magnitude, used, visit, call.place.gpu != c.FK_HOST)


cdef int measure_signs(uint64_t *magnitude, const fk_call *call, Visit visit, signs) except -1:
    cdef ptrdiff_t words[2 * c.FK_MAX_DIMS]
    return measure(magnitude, snapshot_of(<cnp.ndarray>signs, words), visit,
                   call.hadamard.signs_are_on_gpu)


cdef int check_uint64(const fk_call *call, const ptrdiff_t *shape, Visit visit, signs) except -1:
    """Refuses input and signs that the default result type, int64, cannot hold."""
    cdef uint64_t in_input = 0, in_signs = 0
    if call.input.dtype == c.FK_UINT64 and call.place.gpu != c.FK_HOST:
        raise TypeError("on a GPU, uint64 input needs an explicit dtype: float64, or int64 for "
                        "sums modulo 2**64")
    if call.input.dtype == c.FK_UINT64:
        measure_input(&in_input, call, shape, visit)
    if signs is not None and signs.dtype == UINT64:
        measure_signs(&in_signs, call, visit, signs)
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


cdef int plan_exact_sums(fk_call *call, const ptrdiff_t *shape, Visit visit, signs, double length,
                         bint has_own_matrix) except -1:
    """On entry the working type is the result's. `length` is the number of terms in a sum."""
    cdef c.fk_hadamard_params *args = &call.hadamard
    cdef ptrdiff_t first_item[c.FK_MAX_DIMS]
    cdef uint64_t magnitude, sign = 1
    cdef Bounds bounds
    cdef int axis
    if signs is not None:
        measure_signs(&sign, call, visit, signs)
    bounds.sum_growth = length * max(sign, <uint64_t>1)
    bounds.result_growth = bounds.sum_growth / args.divisor
    bounds.is_int32 = args.work == c.FK_INT32
    # A mean stays in its terms' range unless every term is negated, as no built matrix does.
    bounds.always_fits = (signs is None and not has_own_matrix and args.divisor == length
                          and is_signed(call.input.dtype) and call.input.dtype <= args.work)
    cdef int plan = plan_for(&bounds, 1 if call.input.dtype == c.FK_BOOL else (
        2.0 ** (8 * call.input.itemsize - is_signed(call.input.dtype))))
    if call.place.gpu != c.FK_HOST:
        if plan & CHECKED:
            measure_input(&magnitude, call, shape, visit)
            plan = plan_for(&bounds, magnitude)
    elif plan != plan_for(&bounds, 0):
        for axis in range(call.input.ndim):
            first_item[axis] = 1
        measure_input(&magnitude, call, first_item, visit)
        if plan != plan_for(&bounds, magnitude):  # else the other items cannot change the plan
            measure_input(&magnitude, call, shape, visit)
            plan = plan_for(&bounds, magnitude)
    if plan & WIDE_SUMS and bounds.sum_growth >= INT32_LIMIT:
        raise ValueError("an exact integer transform whose sums exceed 64 bits needs the length "
                         "times the largest sign to be below 2**31; use a floating dtype")
    args.work = c.FK_INT32 if plan == INT32_SUMS else c.FK_INT64
    args.has_wide_sums, args.checks_range = plan & WIDE_SUMS != 0, plan & CHECKED != 0
    return 0
