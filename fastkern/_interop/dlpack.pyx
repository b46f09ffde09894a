"""DLPack in both directions: capsules, and the C exchange API."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName)
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stddef cimport ptrdiff_t
from libc.stdio cimport snprintf

from fastkern._core cimport call as c
from fastkern._core.ndarray cimport array_over, dtype_of, spans_an_address_range
from fastkern._core.runtime cimport bfloat16_stand_in

from importlib import import_module

import numpy as np

from fastkern._core.fork_lock import fork_lock

cnp.import_array()


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()


cdef enum:
    READ_ONLY = 1
    IS_COPY = 2
    ERROR_BYTES = 512

cdef enum:
    INT, UINT, FLOAT, OPAQUE, BFLOAT, COMPLEX, BOOL

cdef dict DTYPES = {
    code_of(dtype_of(np.dtype(name))) << 8 | 8 * np.dtype(name).itemsize: np.dtype(name)
    for name in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 b1".split()}


cdef object dtype_named(str name):
    if name != "bfloat16":
        return np.dtype(name)
    if BFLOAT << 8 | 16 not in DTYPES:
        try:
            with fork_lock:
                DTYPES[BFLOAT << 8 | 16] = np.dtype(import_module("ml_dtypes").bfloat16)
        except ImportError:
            DTYPES[BFLOAT << 8 | 16] = bfloat16_stand_in()
    return DTYPES[BFLOAT << 8 | 16]


# ---- Borrowing ----

cdef class Loan:
    """Another library's tensor. Its deleter, if it has one, is called when this object goes."""

    def __dealloc__(self):
        if self.managed and self.managed.deleter:
            self.managed.deleter(self.managed)
        if self.legacy and self.legacy.deleter:
            self.legacy.deleter(self.legacy)

    cdef int keep(self, ManagedTensor *managed) except -1:
        self.managed = managed
        if managed.major != 1:
            raise BufferError(f"the tensor is of DLPack {managed.major}, and only 1 is understood")
        self.tensor = managed.tensor
        self.writable = not managed.flags & (READ_ONLY | IS_COPY)
        return 0

    cdef cnp.ndarray as_array(self):
        """A view, which keeps the loan alive."""
        cdef const Tensor *t = &self.tensor
        cdef ptrdiff_t strides[c.FK_MAX_DIMS]
        cdef int axis
        if not 0 <= t.ndim <= c.FK_MAX_DIMS or (t.ndim and t.shape == NULL):
            raise BufferError(f"the DLPack tensor is malformed: no shape for {t.ndim} dimensions")
        dtype = DTYPES.get(<int>t.code << 8 | t.bits)
        if dtype is None and t.code == BFLOAT and t.bits == 16:
            dtype = dtype_named("bfloat16")
        if dtype is None or t.lanes != 1:
            raise TypeError(f"fastkern does not know the DLPack dtype of code {t.code}, "
                            f"{t.bits} bits and {t.lanes} lanes")
        for axis in range(t.ndim if t.strides else 0):  # unsigned: CuPy has written -1 as 2**62 - 1
            strides[axis] = <ptrdiff_t>(<uint64_t>t.strides[axis] * (t.bits // 8))
        cdef cnp.ndarray array = array_over(
            <char *>t.data + t.byte_offset if t.data else NULL, dtype, t.ndim, <ptrdiff_t *>t.shape,
            &strides[0] if t.strides else NULL, self.writable)
        if t.data == NULL and cnp.PyArray_SIZE(array):
            raise BufferError("the DLPack tensor is malformed: it has items, but no data")
        if not spans_an_address_range(array):
            raise BufferError("the DLPack tensor is malformed: its strides are too large")
        cnp.set_array_base(array, self)
        return array


cdef const ExchangeApi *exchange_api_of(type kind) except? NULL:
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, b"dlpack_exchange_api"):
        return NULL
    cdef const ExchangeApi *api = <ExchangeApi *>PyCapsule_GetPointer(
        capsule, b"dlpack_exchange_api")
    while api and api.major != 1:
        api = api.previous
    return api


cdef Loan borrow_by_exchange(const ExchangeApi *api, array):
    cdef Loan loan = Loan.__new__(Loan)
    cdef ManagedTensor *managed = NULL
    if api.view:
        api.view(<void *>array, &loan.tensor)
        loan.writable, loan.lender = True, array
    else:
        api.manage(<void *>array, &managed)
        loan.keep(managed)
    return loan


cdef Loan borrow_by_capsule(array, stream, bint to_write):
    cdef dict options = {} if stream is None else {"stream": stream}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), copy=False if to_write else None, **options)
    except TypeError:
        capsule = array.__dlpack__(**options)
    cdef Loan loan = Loan.__new__(Loan)
    cdef void *contents
    if PyCapsule_IsValid(capsule, b"dltensor_versioned"):
        contents = PyCapsule_GetPointer(capsule, b"dltensor_versioned")
        PyCapsule_SetName(capsule, b"used_dltensor_versioned")
        loan.keep(<ManagedTensor *>contents)
    elif PyCapsule_IsValid(capsule, b"dltensor"):
        loan.legacy = <LegacyTensor *>PyCapsule_GetPointer(capsule, b"dltensor")
        PyCapsule_SetName(capsule, b"used_dltensor")
        loan.tensor, loan.writable = loan.legacy.tensor, True
    else:
        raise BufferError(f"{type(array).__name__}.__dlpack__ gave {capsule!r}, "
                          "which is no unused DLPack capsule")
    return loan


# ---- Lending ----

cdef inline int code_of(c.fk_dtype kind) noexcept:
    if kind <= c.FK_UINT64:
        return BOOL if kind == c.FK_BOOL else INT if kind <= c.FK_INT64 else UINT
    return BFLOAT if kind == c.FK_BFLOAT16 else FLOAT if c.fk_is_float(kind) else COMPLEX


cdef int describe(Tensor *t, cnp.ndarray array, int gpu, int64_t *extents) except -1:
    """`extents` has room for the shape and the strides."""
    cdef cnp.dtype dtype = array.descr
    cdef c.fk_dtype kind = dtype_of(dtype)
    cdef int axis, ndim = cnp.PyArray_NDIM(array)
    if kind >= c.FK_TIME:
        raise BufferError(f"DLPack has no dtype for {dtype}")
    t[0] = Tensor(cnp.PyArray_DATA(array), DL_CPU if gpu == c.FK_HOST else DL_CUDA, max(gpu, 0),
                  ndim, code_of(kind),
                  8 * dtype.itemsize, 1, extents, extents + ndim, 0)
    for axis in range(ndim):
        t.shape[axis] = cnp.PyArray_DIM(array, axis)
        t.strides[axis] = max(cnp.PyArray_STRIDE(array, axis) // dtype.itemsize, 0)
        # PyTorch aborts the process on a negative stride.
        if t.shape[axis] > 1 and t.strides[axis] * dtype.itemsize != array.strides[axis]:
            raise BufferError("strides that are negative, or no whole number of items, are not "
                              "exported; make the array contiguous first")
    return 0


cdef void save_error(void *context, const char *kind, const char *message) noexcept nogil:
    snprintf(<char *>context, ERROR_BYTES, b"%s", message)


cdef object allocate_by_exchange(const ExchangeApi *api, int gpu, cnp.ndarray layout, void **data):
    """An array of the library's own type and memory, with the shape and strides of `layout`."""
    cdef int64_t extents[2 * c.FK_MAX_DIMS]
    cdef char error[ERROR_BYTES]
    cdef Tensor prototype
    cdef ManagedTensor *managed = NULL
    cdef void *created = NULL
    describe(&prototype, layout, gpu, extents)
    error[0] = 0
    if api.allocate(&prototype, &managed, error, save_error) != 0:
        raise MemoryError(error.decode("utf-8", "replace"))
    data[0] = <char *>managed.tensor.data + managed.tensor.byte_offset
    if not cnp.PyArray_IS_C_CONTIGUOUS(layout):  # the allocator knows only C order
        managed.tensor.strides = prototype.strides
    api.to_array(managed, &created)
    array = <object>created
    Py_DECREF(array)
    return array


cdef void release_export(void *block, void *owner) noexcept nogil:
    """Consumers may call a deleter on any thread, and after the interpreter has gone."""
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>owner)
            PyMem_RawFree(block)


cdef void delete_managed(ManagedTensor *managed) noexcept nogil:
    release_export(managed, managed.context)


cdef void delete_legacy(LegacyTensor *legacy) noexcept nogil:
    release_export(legacy, legacy.context)


cdef void delete_if_unused(capsule) noexcept:
    if PyCapsule_IsValid(capsule, b"dltensor_versioned"):
        delete_managed(<ManagedTensor *>PyCapsule_GetPointer(capsule, b"dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, b"dltensor"):
        delete_legacy(<LegacyTensor *>PyCapsule_GetPointer(capsule, b"dltensor"))


cdef object export_capsule(cnp.ndarray array, owner, int gpu, bint versioned):
    """A capsule that describes `array`, and keeps `owner` alive."""
    cdef bint writable = cnp.PyArray_ISWRITEABLE(array)
    if not writable and not versioned:
        raise BufferError("a read-only array needs a consumer of DLPack 1")
    cdef ManagedTensor *block = <ManagedTensor *>PyMem_RawMalloc(
        sizeof(ManagedTensor) + 2 * cnp.PyArray_NDIM(array) * sizeof(int64_t))
    cdef Tensor tensor
    if block == NULL:
        raise MemoryError()
    try:
        describe(&tensor, array, gpu, <int64_t *>(block + 1))
        if versioned:
            block[0] = ManagedTensor(1, 0, <PyObject *>owner, delete_managed,
                                     0 if writable else READ_ONLY, tensor)
            capsule = PyCapsule_New(block, b"dltensor_versioned", delete_if_unused)
        else:
            (<LegacyTensor *>block)[0] = LegacyTensor(tensor, <PyObject *>owner, delete_legacy)
            capsule = PyCapsule_New(block, b"dltensor", delete_if_unused)
    except BaseException:
        PyMem_RawFree(block)
        raise
    Py_INCREF(owner)
    return capsule


cdef class HostExport:
    """Shows a NumPy array to `from_dlpack`, even one of bfloat16."""

    cdef cnp.ndarray array

    def __init__(self, cnp.ndarray array not None):
        self.array = array

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        versioned = max_version is not None and max_version[0] >= 1
        return export_capsule(self.array, self.array, c.FK_HOST, versioned)

    def __dlpack_device__(self):
        return <int>DL_CPU, 0
