"""The reductions that have no kernel, from NumPy's functions."""

cimport numpy as cnp

from fastkern._core cimport call as c
from fastkern._copy.frame cimport arrays_may_overlap
from fastkern._interop.frameworks cimport is_dask_array, why_not_plain
from fastkern._core.ndarray cimport dtype_of, is_plain, is_stand_in
from fastkern._reduce.frame cimport (
    BOTH_ENDS, INDICES, MAGNITUDE, MINIMUM, SKIP_NAN, VALUES, check_index_type, has_two_results)
from fastkern._core.runtime cimport record_numpy_route, refuse_stand_in
from fastkern._interop.context cimport tensor_as_array

import numpy as np

from fastkern._reduce import composites

cnp.import_array()

cdef object NO_VALUE = np._NoValue
# Bound now, because a program may replace NumPy's functions by fastkern's.
cdef tuple FUNCTIONS = (
    np.max, np.min, np.argmax, np.argmin, np.nanmax, np.nanmin, np.nanargmax, np.nanargmin)
cdef dict NAMES = {
    INDICES: "arg{}", VALUES: "{}", SKIP_NAN | INDICES: "nanarg{}", SKIP_NAN | VALUES: "nan{}",
    VALUES | INDICES: "{}_with_index", BOTH_ENDS | INDICES: "argminmax",
    BOTH_ENDS | VALUES: "minmax", MAGNITUDE | INDICES: "argabsmax"}


cdef str name_of(int wanted):
    return NAMES[wanted & ~MINIMUM].format("min" if wanted & MINIMUM else "max")


cdef ask_numpy(int wanted, a, axis, out, keepdims, initial=NO_VALUE, where=NO_VALUE):
    """Passes on only what the caller gave: other array libraries refuse the rest."""
    cdef int which = (wanted & MINIMUM != 0) + 2 * (wanted & INDICES != 0)
    function = FUNCTIONS[which + 4 * (wanted & SKIP_NAN != 0)]
    if out is None and keepdims is NO_VALUE and initial is NO_VALUE and where is NO_VALUE:
        return function(a) if axis is None else function(a, axis)
    cdef dict given = {} if out is None else {"out": out}
    if keepdims is not NO_VALUE:
        given["keepdims"] = keepdims
    if initial is not NO_VALUE:
        given["initial"] = initial
    if where is not NO_VALUE:
        given["where"] = where
    return function(a, axis, **given)


cdef int check_arguments(int wanted, a, axis, keepdims) except -1:
    """Raises NumPy's error for a bad axis, found on a tiny host array."""
    stand_in = np.zeros([min(extent, 1) for extent in a.shape], np.uint8)
    ask_numpy(wanted & ~SKIP_NAN, stand_in, axis, None, keepdims)
    return 0


cdef int check_values_fit(values, dtype) except -1:
    if values.size == 0 or values.dtype.kind not in "iuf":
        return 0
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least - 1 < values.min().item() or not values.max().item() < most + 1:
        raise ValueError(f"out has dtype {dtype}, which cannot hold the result; "
                         f"use an out of dtype {values.dtype}")
    return 0


cdef reduce_into(int wanted, a, axis, out, keepdims, initial, where):
    """NumPy alone would wrap what `out` cannot hold, and could read what it has just written."""
    if is_dask_array(out) and not is_dask_array(a):
        raise TypeError("a Dask array has no memory to write to; use the returned result instead")
    if not cnp.PyArray_Check(out) or not out.flags.writeable:
        return ask_numpy(wanted, a, axis, out, keepdims, initial, where)
    staged = np.array(out, subok=not is_plain(out))
    with np.errstate(invalid="ignore"):  # of a cast that is refused below
        found = ask_numpy(wanted, a, axis, staged, keepdims, initial, where)
    if wanted & INDICES:
        is_flat = axis is None or np.ndim(a) == 0
        check_index_type(np.size(a) if is_flat else np.shape(a)[axis], out.dtype, "out")
    elif out.dtype.kind in "biu" and out.dtype != getattr(a, "dtype", None):
        values = np.asarray(ask_numpy(wanted, a, axis, None, keepdims, initial, where))
        check_values_fit(values, out.dtype)
        found = values if is_plain(out) else found
    if is_plain(out):
        out[...] = found
        return out
    # A subclass may keep more than its items, such as a mask, so NumPy has to write it.
    if cnp.PyArray_Check(a) and arrays_may_overlap(a, out):
        a = a.copy()
    return ask_numpy(wanted, a, axis, out, keepdims, initial, where)


cdef const char *why_no_kernel(a, out, initial, where) except NULL:
    if not is_plain(a):
        return why_not_plain(a)
    if cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>a):
        return b"no kernel reduces an array in swapped byte order"
    cdef c.fk_dtype dtype = dtype_of((<cnp.ndarray>a).descr)
    if dtype == c.FK_BYTES or c.fk_is_complex(dtype):
        return b"no kernel reduces this dtype"
    if initial is not NO_VALUE or where is not NO_VALUE:
        return b"no kernel takes initial or where"
    if out is not None:
        return b"no kernel writes an out of this type, dtype or layout"
    return b"no kernel takes this axis or keepdims"


cdef object reduce_by_numpy(int wanted, a, axis, out, keepdims, initial, where):
    cdef const char *reason = why_no_kernel(a, out, initial, where)
    if is_stand_in(a):
        check_arguments(wanted, a, axis, keepdims)
    if is_stand_in(a) or is_stand_in(out):
        refuse_stand_in()
    initial, where = tensor_as_array(initial), tensor_as_array(where)
    # NumPy does not know that the floats of ml_dtypes have a NaN to skip.
    narrow = a.dtype if wanted & SKIP_NAN and cnp.PyArray_Check(a) else None
    is_widened = narrow is not None and narrow.type.__module__ == "ml_dtypes"
    if is_widened:
        a = a.astype(np.float32)
    if has_two_results(wanted) or wanted & MAGNITUDE:
        name = name_of(wanted)
        compose = getattr(composites, name.removeprefix("max_").removeprefix("min_"))
        result = compose(name, a, axis, {} if keepdims is False else {"keepdims": keepdims})
    elif out is not None:
        result = reduce_into(wanted, a, axis, out, keepdims, initial, where)
    else:
        result = ask_numpy(wanted, a, axis, None, keepdims, initial, where)
        result = result.astype(narrow) if is_widened and wanted & VALUES else result
    record_numpy_route(reason)
    return result


cdef int refuse_on_gpu(int wanted, a, axis, out, keepdims) except -1:
    check_arguments(wanted, a, axis, keepdims)
    if out is not None:
        kind = "an integer dtype below uint64" if wanted & INDICES else f"dtype {a.dtype}"
        raise ValueError(f"on a GPU, out needs the result's shape and {kind}; "
                         f"it has shape {out.shape} and dtype {out.dtype}")
    raise TypeError(f"no GPU kernel reduces {a.dtype} with these arguments; "
                    "copy the array to the host to have NumPy do it")
