"""Runs a call of NumPy's with fastkern, if nothing about its outcome can then differ.

Each attempt takes the arguments of NumPy's function, of which the first is an exact ndarray. It
returns a Declined if the call has to go to NumPy. It has then written nothing and given no warning,
and the same holds if it raises an error.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from fastkern._core cimport call as c
from fastkern._core.arrays cimport arrays_may_overlap, describe
from fastkern._core.dtypes cimport code_of_numpy_dtype
from fastkern._core.runtime cimport may_overlap_itself
from fastkern._driver.driver cimport apply
from fastkern._reduce.frame cimport Arguments, Reduction

import numpy as np

from fastkern._copy import api as copies
from fastkern._core import runtime
from fastkern._reduce import api as reductions

cnp.import_array()

__all__ = ["ATTEMPTS"]


cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_HALF  # the last of NumPy's classic dtypes

    cnp.npy_intp PyArray_CountNonzero(cnp.ndarray array) except -1


cdef enum:
    # Fewer items are never worth a GPU, so the device does not have to be set for them.
    LEAST_ITEMS_FOR_GPU = 1024
    # NumPy copies fewer items as quickly as fastkern.
    LEAST_COPIED_ITEMS = 256
    # A cast that could warn first reads its input to rule that out, which pays from this size on.
    LEAST_CHECKED_CAST = 1 << 14

cdef object NO_VALUE = np._NoValue, INTEGER = np.integer


@cython.final
cdef class Declined:
    def __init__(self, str reason):
        self.reason, self.number = reason, len(DECLINED)
        DECLINED.append(self)


DECLINED = []
cdef Declined OTHER_DTYPE = Declined("the dtype has no kernel with NumPy's exact behaviour")
cdef Declined OTHER_OPTION = Declined("an option such as out, where or initial is left to NumPy")
cdef Declined NOTHING_TO_DO = Declined("there is nothing to compute")
cdef Declined OVERLAP = Declined("the arrays may overlap")
cdef Declined TOO_SMALL = Declined("the copy or cast is too small to gain")
cdef Declined MAY_WARN = Declined("NumPy may warn about these values")
cdef Declined SIGNED_ZERO = Declined("the sign of a zero could differ")
OTHER_TYPE = Declined("an argument is no plain NumPy array, or the first is given by name")
ERROR = Declined("NumPy raises an error or warns")


cdef inline bint is_real(cnp.dtype dtype) noexcept:
    """Whether it is one of NumPy's own bools, integers or floats, in native byte order."""
    return 0 <= dtype.type_num <= NPY_HALF and c.fk_is_real(code_of_numpy_dtype(dtype))


cdef inline bint is_float(cnp.dtype dtype) noexcept:
    return c.fk_is_float(code_of_numpy_dtype(dtype))


cdef inline bint is_copied_as_bytes(cnp.dtype dtype) noexcept:
    """Records are left out, because fastkern clears their gaps."""
    return (0 <= dtype.type_num <= NPY_HALF and dtype.type_num != cnp.NPY_OBJECT
            and dtype.type_num != cnp.NPY_VOID and cnp.PyDataType_ELSIZE(dtype) > 0)


cdef object without_gpu(cnp.ndarray a, function, tuple args):
    """Calls the function on the CPU, unless the program has named a GPU."""
    if cnp.PyArray_SIZE(a) < LEAST_ITEMS_FOR_GPU or runtime.current_config()[1] != "auto":
        return function(*args)
    outer = runtime.push_overrides(None, "cpu")
    try:
        return function(*args)
    finally:
        runtime.restore_overrides(outer)


# ---- Reductions ----

cdef inline bint is_integer(value) noexcept:
    return type(value) is int or isinstance(value, INTEGER)


cdef bint has_zero(result) except -1:
    if cnp.PyArray_Check(result):
        return PyArray_CountNonzero(result) < cnp.PyArray_SIZE(result)
    if isinstance(result, tuple):
        return has_zero(result[0]) or has_zero(result[1])
    return not result


cdef dict INTEGERS_BY_SIZE = {size: (np.dtype(f"i{size}"), -256**size // 2) for size in (2, 4, 8)}


cdef bint has_negative_zero(cnp.ndarray a) except -1:
    """As an integer, it is the least of all."""
    dtype, least = INTEGERS_BY_SIZE[cnp.PyArray_ITEMSIZE(a)]
    return int(reductions.min(a.view(dtype))) == least


@cython.final
cdef class ReductionAttempt:
    cdef Reduction op

    def __init__(self, str name, str extremum, bint has_indices):
        self.op = Reduction(name, extremum, values=not has_indices, indices=has_indices,
                            skips_nan=name.startswith("nan"))
        self.op.raises_for_all_nan = True

    def run(self, a, axis, keepdims):
        cdef object skipna = False
        cdef Arguments arguments = Arguments(
            <PyObject *>NO_VALUE, <PyObject *>NO_VALUE, <PyObject *>axis, <PyObject *>keepdims,
            <PyObject *>skipna)
        result = apply(self.op, a, None, &arguments)
        if self.op.has_values and is_float((<cnp.ndarray>a).descr):
            if has_zero(result) and has_negative_zero(a):
                return SIGNED_ZERO
        return result if self.op.n_results == 1 else tuple(result)

    cdef object attempt(self, cnp.ndarray a, axis, keepdims):
        cdef int number = a.descr.type_num
        cdef bint is_time = number == cnp.NPY_DATETIME or number == cnp.NPY_TIMEDELTA
        if not (is_real(a.descr) or (is_time and self.op.has_indices and not self.op.skips_nan)):
            return OTHER_DTYPE
        if cnp.PyArray_NDIM(a) == 0 or cnp.PyArray_SIZE(a) == 0:
            return NOTHING_TO_DO
        if not (keepdims is NO_VALUE or type(keepdims) is bool):
            return OTHER_OPTION
        if type(axis) is tuple and self.op.has_values:
            for one in <tuple>axis:
                if not is_integer(one):
                    return OTHER_OPTION
        elif not (axis is None or is_integer(axis)):
            return OTHER_OPTION
        # NumPy's result keeps the metadata, and may keep a bool's byte that is neither 0 nor 1.
        if self.op.has_values and (number == cnp.NPY_BOOL or a.descr.metadata is not None):
            return OTHER_DTYPE
        return without_gpu(a, self.run, (a, axis, keepdims))

    def indices(self, a, axis=None, out=None, *, keepdims=NO_VALUE):
        return self.attempt(a, axis, keepdims) if out is None else OTHER_OPTION

    def values(self, a, axis=None, out=None, keepdims=NO_VALUE, initial=NO_VALUE, where=NO_VALUE):
        if out is None and initial is NO_VALUE and where is NO_VALUE:
            return self.attempt(a, axis, keepdims)
        return OTHER_OPTION


# ---- Copies and casts ----

cdef Declined why_not_cast(cnp.ndarray a, cnp.dtype dtype):
    """Returns None if the kernels cast these values as NumPy does, and NumPy would not warn."""
    if not (is_real(a.descr) and is_real(dtype)):
        return OTHER_DTYPE
    if not is_float(a.descr) and dtype.type_num != NPY_HALF:
        return None
    if cnp.PyArray_SIZE(a) < LEAST_CHECKED_CAST:
        return TOO_SMALL
    if np.geterr()["under"] != "ignore":
        return MAY_WARN
    least, greatest = without_gpu(a, reductions.minmax, (a,))
    if is_float(dtype):
        high = float(np.finfo(dtype).max)
        low = -high
    else:
        limits = np.iinfo(np.int64 if dtype.kind == "b" else dtype)
        low, high = limits.min, limits.max
    # The comparisons are false for a NaN, which may be a signalling one.
    return None if low <= least.item() and greatest.item() <= high else MAY_WARN


cdef dict DTYPES_BY_NAME = {
    name: np.dtype(name) for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")
    for name in (dtype.name, dtype.char, dtype.str, dtype.str[1:], dtype.type)}
DTYPES_BY_NAME.update({kind: np.dtype(kind) for kind in (bool, int, float)})


cdef inline cnp.dtype read_dtype(cnp.ndarray a, value):
    """Returns None for an unusual value, which could run a program's own code or warn if read."""
    if value is None:
        return a.descr
    if cnp.PyArray_DescrCheck(value):
        return <cnp.dtype>value
    return DTYPES_BY_NAME.get(value) if type(value) is str or type(value) is type else None


cdef object converted(function, cnp.ndarray a, cnp.dtype target):
    """`function` takes the array and the dtype, and makes a new array."""
    if cnp.PyArray_SIZE(a) < LEAST_COPIED_ITEMS:
        return TOO_SMALL
    if target is None:
        return OTHER_DTYPE
    if target is a.descr:
        refusal = None if is_copied_as_bytes(target) else OTHER_DTYPE
    elif cnp.PyArray_EquivTypes(target, a.descr):
        refusal = OTHER_DTYPE  # NumPy may return a view.
    else:
        refusal = why_not_cast(a, target)
    return without_gpu(a, function, (a, target)) if refusal is None else refusal


def ascontiguousarray(cnp.ndarray a, dtype=None, *, like=None):
    if like is not None:
        return OTHER_OPTION
    cdef cnp.dtype target = read_dtype(a, dtype)
    if cnp.PyArray_IS_C_CONTIGUOUS(a) and target is a.descr:
        return NOTHING_TO_DO
    return converted(copies.ascontiguousarray, a, target)


def asfortranarray(cnp.ndarray a, dtype=None, *, like=None):
    if like is not None:
        return OTHER_OPTION
    cdef cnp.dtype target = read_dtype(a, dtype)
    if cnp.PyArray_IS_F_CONTIGUOUS(a) and target is a.descr:
        return NOTHING_TO_DO
    return converted(copies.asfortranarray, a, target)


def astype(cnp.ndarray x, dtype, /, *, copy=True, device=None):
    if device is not None or type(copy) is not bool or dtype is None:
        return OTHER_OPTION
    cdef cnp.dtype target = read_dtype(x, dtype)
    if not copy and target is x.descr:
        return NOTHING_TO_DO
    return converted(copies.astype, x, target)


def copy(cnp.ndarray a, order="K", subok=False):
    if type(order) is not str or type(subok) is not bool:
        return OTHER_OPTION
    if cnp.PyArray_SIZE(a) < LEAST_COPIED_ITEMS:
        return TOO_SMALL
    if not is_copied_as_bytes(a.descr):
        return OTHER_DTYPE
    return without_gpu(a, copies.copy, (a, order))


def copyto(cnp.ndarray dst, src, casting="same_kind", where=True):
    if not cnp.PyArray_CheckExact(src):
        return OTHER_TYPE
    cdef cnp.ndarray source = <cnp.ndarray>src
    if where is not True or type(casting) is not str:
        return OTHER_OPTION
    if cnp.PyArray_SIZE(dst) < LEAST_COPIED_ITEMS:
        return TOO_SMALL
    # Writing to the result of broadcast_arrays gives a warning, which has to come from NumPy.
    if cnp.PyArray_FLAGS(dst) < 0 or not cnp.PyArray_ISWRITEABLE(dst):
        return ERROR
    cdef c.fk_array target = describe(dst)
    if arrays_may_overlap(dst, source) or may_overlap_itself(&target):
        return OVERLAP
    if cnp.PyArray_EquivTypes(dst.descr, source.descr):
        refusal = None if is_copied_as_bytes(dst.descr) else OTHER_DTYPE
    else:
        refusal = why_not_cast(source, dst.descr)
    return without_gpu(dst, copies.copyto, (dst, source, casting)) if refusal is None else refusal


ATTEMPTS = {function.__name__: function
            for function in (ascontiguousarray, asfortranarray, astype, copy, copyto)}
for end in ("max", "min"):
    for prefix in ("", "nan"):
        ATTEMPTS[f"{prefix}arg{end}"] = ReductionAttempt(f"{prefix}arg{end}", end, True).indices
        ATTEMPTS[f"{prefix}{end}"] = ReductionAttempt(f"{prefix}{end}", end, False).values
    ATTEMPTS[f"a{end}"] = ATTEMPTS[end]
ATTEMPTS["minmax"] = ReductionAttempt("minmax", "minmax", False).values
