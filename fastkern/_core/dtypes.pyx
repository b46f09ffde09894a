"""Maps the rows of src/core/dtypes.def to the dtypes of NumPy, ml_dtypes and PyTorch."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF
from libc.string cimport strcmp, strncmp

from fastkern._core cimport call as c

from importlib import import_module

import numpy as np

from fastkern._core.fork_lock import fork_lock

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    int PyArray_DescrConverter(value, void *converted) except 0
    bint PyArray_CanCastTypeTo(cnp.dtype source, cnp.dtype target, cnp.NPY_CASTING casting)


@cython.final
cdef class ExtensionDType:
    """A dtype that the kernels know, and that NumPy has only through the optional ml_dtypes."""

    def __repr__(self):
        return self.name


cdef object make_dtype(fk_dtype code):
    name = c.fk_dtype_info[<int>code].name.decode()
    if hasattr(np, name + "_") or hasattr(np, name):
        return np.dtype(name)
    cdef ExtensionDType dtype = ExtensionDType.__new__(ExtensionDType)
    dtype.name, dtype.itemsize, dtype.code = name, c.fk_dtype_size(code), code
    return dtype


cdef tuple DTYPES = tuple([make_dtype(<fk_dtype>code) for code in range(c.FK_DTYPE_COUNT)])
cdef dict DTYPES_BY_NAME = {dtype.name: dtype for dtype in DTYPES}
# The dtype of ml_dtypes for each ExtensionDType that has been asked about, or None.
cdef dict ml_dtypes_by_name = {}
cdef fk_dtype builtin_codes[TYPE_NUMBERS]


cdef int fill_builtin_codes() except -1:
    """It goes by name, since long and long long are one type under two numbers."""
    codes = {dtype.name: code for code, dtype in enumerate(DTYPES)} | {"timedelta64": c.FK_TIME}
    for number in range(TYPE_NUMBERS):
        dtype = cnp.PyArray_DescrFromType(number)
        is_long_double = number in (cnp.NPY_LONGDOUBLE, cnp.NPY_CLONGDOUBLE)
        builtin_codes[number] = FK_BYTES if is_long_double else codes.get(dtype.name, FK_BYTES)
    return 0


fill_builtin_codes()
codes_by_type_number = builtin_codes


cdef fk_dtype code_of_user_dtype(cnp.dtype dtype) noexcept:
    cdef const char *prefix = b"ml_dtypes."
    cdef const char *name = dtype.typeobj.tp_name
    cdef int code
    if strncmp(name, prefix, 10) == 0:
        for code in range(c.FK_DTYPE_COUNT):
            if strcmp(name + 10, c.fk_dtype_info[code].name) == 0:
                return <fk_dtype>code
    return FK_BYTES


cdef object dtype_of_code(fk_dtype code):
    return DTYPES[<int>code]


cdef inline object to_numpy_dtype(value):
    """This is numpy.dtype(value), in a third of its time."""
    cdef PyObject *converted = NULL
    PyArray_DescrConverter(value, <void *>&converted)
    dtype = <object>converted
    Py_DECREF(dtype)
    return dtype


cpdef object as_dtype(value):
    """Converts a `dtype` argument, which may be one of PyTorch's."""
    if type(value) is ExtensionDType:
        return value
    if type(value) is type or type(value) is str or cnp.PyArray_DescrCheck(value):
        return to_numpy_dtype(value)
    if type(value).__module__ != "torch":
        return np.dtype(value)
    name = str(value).removeprefix("torch.")
    if name not in DTYPES_BY_NAME:
        raise TypeError(f"fastkern does not know the dtype {value}")
    return DTYPES_BY_NAME[name]


cdef object optional_numpy_dtype(dtype):
    """Returns the NumPy dtype, or None if that needs ml_dtypes and ml_dtypes is not installed."""
    if type(dtype) is not ExtensionDType:
        return dtype
    if dtype.name not in ml_dtypes_by_name:
        try:
            with fork_lock:
                found = np.dtype(getattr(import_module("ml_dtypes"), dtype.name))
        except (AttributeError, ImportError):
            found = None
        ml_dtypes_by_name[dtype.name] = found
    return ml_dtypes_by_name[dtype.name]


cdef cnp.dtype numpy_dtype(dtype):
    found = optional_numpy_dtype(dtype)
    if found is None:
        raise TypeError(f"this call on {dtype} is left to NumPy, which needs the ml_dtypes package "
                        "for that type; install ml_dtypes, or convert the tensor with PyTorch")
    return found


cdef bint are_equivalent(first, second) except -1:
    """Whether items of one dtype can be copied as bytes into the other."""
    if type(first) is ExtensionDType or type(second) is ExtensionDType:
        return code_of(first) == code_of(second)
    return cnp.PyArray_EquivTypes(<cnp.dtype>first, <cnp.dtype>second)


cdef bint can_cast(source, target, cnp.NPY_CASTING casting) except -1:
    """This is numpy.can_cast. For an ExtensionDType, it has the rules of ml_dtypes."""
    if casting == cnp.NPY_UNSAFE_CASTING:
        return True
    if type(source) is not ExtensionDType and type(target) is not ExtensionDType:
        return PyArray_CanCastTypeTo(<cnp.dtype>source, <cnp.dtype>target, casting)
    source, target = [dtype.newbyteorder("=") if is_swapped(dtype) else dtype
                      for dtype in (source, target)]
    cdef fk_dtype src = code_of(source), dst = code_of(target)
    if src == dst or casting < cnp.NPY_SAFE_CASTING:
        return src == dst
    if not (c.fk_is_real(src) and c.fk_is_float(dst)):
        return c.fk_is_real(src) and c.fk_is_complex(dst)
    if casting == cnp.NPY_SAME_KIND_CASTING:
        return True
    if c.fk_is_integer(src):
        return source.itemsize == 1
    return target.itemsize > source.itemsize and target.name != "float16"
