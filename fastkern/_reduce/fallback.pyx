"""Runs with NumPy's functions the reductions that no kernel takes."""

cimport numpy as cnp

from fastkern._core.arrays cimport arrays_may_overlap, is_plain
from fastkern._core.call cimport fk_is_ordered
from fastkern._core.dtypes cimport code_in_any_byte_order
from fastkern._core.runtime cimport record_numpy_route
from fastkern._interop.context cimport tensor_as_array
from fastkern._interop.frameworks cimport is_dask_array, why_not_plain

import math

import numpy as np

from fastkern._reduce.composites import compose

cnp.import_array()

cdef object NO_VALUE = np._NoValue
# They are bound now, because a program may replace NumPy's functions by fastkern's.
cdef object numpy_argmax = np.argmax, numpy_max = np.max


cdef call_numpy(function, a, axis, out, keepdims, initial, where):
    """Passes on only what the caller gave, because other array libraries refuse the rest."""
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


cdef int check_arguments(op, shape, axis, keepdims) except -1:
    """Raises NumPy's error for a bad axis or keepdims, by reducing a tiny array."""
    tiny = np.zeros([min(extent, 1) for extent in shape], np.uint8)
    if op.has_indices and type(axis) is tuple:
        function = numpy_max  # NumPy's argmax takes no tuple.
    elif op.numpy_function is not None:
        function = op.variant(skips_nan=False).numpy_function
    else:
        function = numpy_argmax if op.has_indices else numpy_max
    call_numpy(function, tiny, axis, None, keepdims, NO_VALUE, NO_VALUE)
    return 0


cdef int check_index_type(Py_ssize_t length, dtype, str holder) except -1:
    if dtype.kind in "biu" and length - 1 > (1 if dtype.kind == "b" else np.iinfo(dtype).max):
        raise ValueError(f"{holder} has dtype {dtype}, which cannot hold every index of {length} "
                         f"items; that needs {np.min_scalar_type(-length)} or a wider integer")
    return 0


cdef int check_signed_indices(dtype) except -1:
    if dtype.kind != "i":
        raise ValueError(f"out has dtype {dtype}, which cannot hold the index -1 that skipna gives "
                         "to a slice of only NaN; use a signed integer")
    return 0


cdef int check_out_tuple(out) except -1:
    if type(out) is not tuple:
        raise TypeError("'out' must be a tuple of arrays")
    if len(out) != 2:
        raise ValueError(f"The 'out' tuple must have one entry per result: 2, not {len(out)}")
    return 0


cdef int check_values_fit(values, dtype) except -1:
    if values.size == 0 or values.dtype.kind not in "iuf":
        return 0
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least - 1 < values.min().item() or not values.max().item() < most + 1:
        raise ValueError(f"out has dtype {dtype}, which cannot hold the result; "
                         f"use an out of dtype {values.dtype}")
    return 0


cdef reduce_into(op, a, axis, out, keepdims, initial, where):
    """NumPy alone would wrap what `out` cannot hold, and could read what it has just written."""
    function = op.numpy_function
    if is_dask_array(out) and not is_dask_array(a):
        raise TypeError("a Dask array has no memory to write to; use the returned result instead")
    if not cnp.PyArray_Check(out) or not out.flags.writeable:
        return call_numpy(function, a, axis, out, keepdims, initial, where)
    staged = np.array(out, subok=not is_plain(out))
    with np.errstate(invalid="ignore"):  # of a cast that is refused below
        found = call_numpy(function, a, axis, staged, keepdims, initial, where)
    if op.has_indices:
        is_flat = axis is None or np.ndim(a) == 0
        check_index_type(np.size(a) if is_flat else np.shape(a)[axis], out.dtype, "out")
    elif out.dtype.kind in "biu" and out.dtype != getattr(a, "dtype", None):
        values = np.asarray(call_numpy(function, a, axis, None, keepdims, initial, where))
        check_values_fit(values, out.dtype)
        found = values if is_plain(out) else found
    if is_plain(out):
        out[...] = found
        return out
    # A subclass may keep more than its items, such as a mask, so NumPy has to write it.
    if cnp.PyArray_Check(a) and arrays_may_overlap(a, out):
        a = a.copy()
    return call_numpy(function, a, axis, out, keepdims, initial, where)


cdef int check_composed_out(out, result, bint is_index, Py_ssize_t length, bint skipna) except -1:
    if not cnp.PyArray_Check(out):
        raise TypeError(f"out must be an array, not a {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("output array is read-only")
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}")
    if not is_index:
        return check_values_fit(result, out.dtype) if out.dtype.kind in "biu" else 0
    if not np.can_cast(out.dtype, np.intp):
        raise TypeError(f"out has dtype {out.dtype}, which does not cast safely to intp")
    check_index_type(length, out.dtype, "out")
    return check_signed_indices(out.dtype) if skipna else 0


cdef compose_into(op, a, axis, out, dict options, bint skipna):
    """Every `out` is checked, and every result is cast, before any is written."""
    cdef bint is_pair = op.result_type is not None
    if is_pair:
        check_out_tuple(out)
    found = compose(op, a, axis, options, skipna)
    results, shape = list(found) if is_pair else [found], np.shape(a)
    length = math.prod(shape if axis is None or not shape else
                       [shape[one] for one in (axis if type(axis) is tuple else (axis,))])
    assignments = []
    for k, target in enumerate(out if is_pair else (out,)):
        if target is not None:
            result = np.asanyarray(results[k])
            is_index = op.has_indices and not (op.has_values and k == 0)
            check_composed_out(target, result, is_index, length, skipna)
            assignments.append((target, result.astype(target.dtype)))
            results[k] = target
    for target, result in assignments:
        target[...] = result
    return op.result_type(*results) if is_pair else out


cdef const char *why_no_kernel(a, out, initial, where) except NULL:
    if not is_plain(a):
        return why_not_plain(a)
    if not fk_is_ordered(code_in_any_byte_order(a.dtype)):
        return b"no kernel reduces this dtype"
    if initial is not NO_VALUE or where is not NO_VALUE:
        return b"no kernel takes initial or where"
    if out is not None:
        return b"no kernel writes an out of this type, dtype or layout"
    return b"no kernel takes this axis or keepdims"


cdef object reduce_by_numpy(op, a, axis, out, keepdims, initial, where, bint skipna):
    cdef const char *reason = why_no_kernel(a, out, initial, where)
    if initial is not NO_VALUE or where is not NO_VALUE:
        initial, where = tensor_as_array(initial), tensor_as_array(where)
    # NumPy does not know that the floats of ml_dtypes have a NaN to skip.
    narrow = a.dtype if cnp.PyArray_Check(a) and op.skips_nan else None
    is_widened = narrow is not None and narrow.type.__module__ == "ml_dtypes"
    if is_widened:
        a = a.astype(np.float32)
    function = op.numpy_function
    if function is None or (op.has_indices and type(axis) is tuple):
        given = {"keepdims": NO_VALUE if keepdims is False else keepdims, "initial": initial,
                 "where": where}
        options = {name: value for name, value in given.items() if value is not NO_VALUE}
        result = (compose(op, a, axis, options, skipna) if out is None
                  else compose_into(op, a, axis, out, options, skipna))
    elif out is not None:
        result = reduce_into(op, a, axis, out, keepdims, initial, where)
    else:
        result = call_numpy(function, a, axis, None, keepdims, initial, where)
        result = result.astype(narrow) if is_widened and op.has_values else result
    record_numpy_route(reason)
    return result
