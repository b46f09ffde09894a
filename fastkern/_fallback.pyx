"""The reductions that have no kernel, from NumPy's functions."""

from fastkern._reduction cimport BOTH_ENDS, INDICES, MAGNITUDE, MINIMUM, SKIP_NAN, VALUES
from fastkern._runtime cimport record_numpy_route

import numpy as np

cdef object NO_VALUE = np._NoValue
cdef tuple NAMES = ("max", "min", "argmax", "argmin", "nanmax", "nanmin", "nanargmax", "nanargmin")


cdef ask_numpy(int wanted, a, axis, out, keepdims, initial=NO_VALUE, where=NO_VALUE):
    """Passes on only what the caller gave: other array libraries refuse the rest."""
    cdef int which = (wanted & MINIMUM != 0) + 2 * (wanted & INDICES != 0)
    function = getattr(np, NAMES[which + 4 * (wanted & SKIP_NAN != 0)])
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


cdef values_at(a, indices, axis):
    array = np.asanyarray(a)
    if axis is None or array.ndim == 0:
        return array.flat[indices]
    if np.ndim(indices) == array.ndim:
        return np.take_along_axis(array, indices, axis)
    return np.take_along_axis(array, np.expand_dims(indices, axis), axis).squeeze(axis)[()]


cdef magnitudes_of(a):
    magnitudes = np.abs(a)
    dtype = getattr(magnitudes, "dtype", None)
    is_signed = isinstance(dtype, np.dtype) and dtype.kind == "i"
    return magnitudes.astype(f"u{dtype.itemsize}") if is_signed else magnitudes


cdef object reduce_by_numpy(int wanted, a, axis, out, keepdims, initial, where):
    record_numpy_route(b"no kernel takes this type of array, or these arguments")
    cdef bint with_index = wanted & VALUES and wanted & INDICES
    if not (with_index or wanted & (BOTH_ENDS | MAGNITUDE)):
        return ask_numpy(wanted, a, axis, out, keepdims, initial, where)
    keepdims = NO_VALUE if keepdims is False else keepdims
    found = ask_numpy(wanted, magnitudes_of(a) if wanted & MAGNITUDE else a, axis, None, keepdims)
    if wanted & BOTH_ENDS:
        return ask_numpy(wanted | MINIMUM, a, axis, None, keepdims), found
    return (values_at(a, found, axis), found) if with_index else found


cdef int refuse_on_gpu(int wanted, a, axis, out, keepdims) except -1:
    """Raises NumPy's error for bad arguments, found on a tiny host array, or else ours."""
    stand_in = np.zeros([min(extent, 1) for extent in a.shape], np.uint8)
    ask_numpy(wanted & ~SKIP_NAN, stand_in, axis, None, keepdims)
    if out is not None:
        kind = "an integer dtype below uint64" if wanted & INDICES else f"dtype {a.dtype}"
        raise ValueError(f"on a GPU, out needs the result's shape and {kind}; "
                         f"it has shape {out.shape} and dtype {out.dtype}")
    raise TypeError(f"no GPU kernel reduces {a.dtype} with these arguments; "
                    "copy the array to the host to have NumPy do it")
