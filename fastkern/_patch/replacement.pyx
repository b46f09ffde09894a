"""The object that stands in for one of NumPy's functions."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t

from fastkern._patch.attempts cimport Declined

from importlib import import_module
from types import MethodType

import numpy as np

from fastkern._core.fork_lock import fork_lock
from fastkern._patch import attempts

cnp.import_array()


cdef extern from *:
    """
    #define fk_count(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)

    static void fk_enable_vectorcall(PyObject *instance, void *field) {
        Py_TYPE(instance)->tp_vectorcall_offset = (char *)field - (char *)instance;
        Py_TYPE(instance)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    """
    void fk_count(int64_t *counter)
    void fk_enable_vectorcall(object instance, void *field)

    Py_ssize_t PyVectorcall_NARGS(size_t count_and_flags)
    object PyObject_Vectorcall(function, PyObject **args, size_t count_and_flags, PyObject *names)
    # This form leaves an error as it is, so that its traceback has no frame of fastkern's.
    PyObject *pass_call_on "PyObject_Vectorcall"(function, PyObject **args, size_t count_and_flags,
                                                 PyObject *names)
    object PyVectorcall_Call(function, args, kwargs)


cdef enum:
    MOST_REASONS = 16

cdef Declined OTHER_TYPE = attempts.OTHER_TYPE, ERROR = attempts.ERROR


def reduce_by_name(str name):
    """The pickle of NumPy's function of this name. It opens with or without a patch."""
    with fork_lock:  # Few programs need this module.
        return import_module("pkgutil").resolve_name, (f"numpy:{name}",)


@cython.final
cdef class Replacement:
    cdef readonly object original
    cdef object attempt
    cdef void *vectorcall
    cdef dict __dict__
    cdef object __weakref__
    cdef public bint is_active  # A name that was imported during a patch outlives it.
    cdef int64_t native_calls
    cdef int64_t declined_calls[MOST_REASONS]

    def __init__(self, original, attempt):
        self.original, self.attempt, self.vectorcall = original, attempt, <void *>call_replacement
        fk_enable_vectorcall(self, &self.vectorcall)
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(self, name, getattr(original, name))

    def __call__(self, /, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def count_calls(self):
        """Returns the number of native calls, and that of the others by their reasons."""
        return self.native_calls, {
            declined.reason: self.declined_calls[<int>declined.number]
            for declined in attempts.DECLINED if self.declined_calls[<int>declined.number]}

    def __getattr__(self, name):
        return getattr(self.original, name)

    @property
    def __class__(self):
        """`isinstance` asks for this, and `inspect` then treats both functions alike."""
        return type(self.original)

    def __get__(self, instance, owner):
        is_bound = instance is not None and hasattr(type(self.original), "__get__")
        return MethodType(self, instance) if is_bound else self

    # A library that is imported during a patch lists this object in its table for
    # __array_function__, and NumPy then looks up its own function there.
    def __eq__(self, other):
        return other is self or other is self.original

    def __hash__(self):
        return hash(self.original)

    def __repr__(self):
        return repr(self.original)

    def __reduce__(self):
        name = self.original.__name__
        return name if getattr(np, name) is self else reduce_by_name(name)

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return self


cdef object try_natively(Replacement self, PyObject **args, size_t count_and_flags,
                         PyObject *names):
    """Returns the result, or a Declined."""
    result = OTHER_TYPE
    if PyVectorcall_NARGS(count_and_flags) and cnp.PyArray_CheckExact(<object>args[0]):
        try:
            result = PyObject_Vectorcall(self.attempt, args, count_and_flags, names)
        except Exception:  # The program has to see NumPy's own error.
            result = ERROR
    if type(result) is Declined:
        fk_count(&self.declined_calls[(<Declined>result).number])
    else:
        fk_count(&self.native_calls)
    return result


cdef PyObject *call_replacement(Replacement self, PyObject **args, size_t count_and_flags,
                                PyObject *names) except? NULL:
    """The vectorcall protocol passes keywords on without a dictionary, which saves 0.4 us."""
    if self.is_active:
        result = try_natively(self, args, count_and_flags, names)
        if type(result) is not Declined:
            Py_INCREF(result)
            return <PyObject *>result
    return pass_call_on(self.original, args, count_and_flags, names)
