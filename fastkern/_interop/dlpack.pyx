"""Imports and exports arrays through DLPack's capsules and its C exchange API."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName)
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stddef cimport ptrdiff_t
from libc.stdio cimport snprintf

from fastkern._core cimport call as c
from fastkern._core.arrays cimport dtype_of, has_order, new_view, strides_are_bounded, view_over
from fastkern._core.dtypes cimport dtype_of_code

cnp.import_array()


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()


cdef enum:
    DLPACK_FLAG_BITMASK_READ_ONLY = 1
    DLPACK_FLAG_BITMASK_IS_COPIED = 2
    ERROR_BYTES = 512


# ---- Importing ----

cdef object dtype_of_tensor(DLDataType given):
    cdef int code
    for code in range(c.FK_DTYPE_COUNT if given.lanes == 1 else 0):
        if (c.fk_dtype_info[code].dlpack_code == given.code
                and 8 * c.fk_dtype_info[code].size == given.bits):
            return dtype_of_code(<c.fk_dtype>code)
    raise TypeError(f"fastkern does not know the DLPack dtype of code {given.code}, "
                    f"{given.bits} bits and {given.lanes} lanes")


cdef class ManagedTensorRef:
    """Another library's tensor. Its deleter, if it has one, runs when this object is freed."""

    def __dealloc__(self):
        if self.versioned and self.versioned.deleter:
            self.versioned.deleter(self.versioned)
        if self.legacy and self.legacy.deleter:
            self.legacy.deleter(self.legacy)

    cdef int take_ownership(self, DLManagedTensorVersioned *versioned) except -1:
        self.versioned = versioned
        if versioned.version.major != 1:
            raise BufferError(f"the tensor is of DLPack {versioned.version.major}, and only 1 is "
                              "understood")
        self.tensor = versioned.dl_tensor
        self.is_writable = not versioned.flags & (
            DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)
        return 0

    cdef ArrayView view(self):
        """Checks the tensor, and returns a view that keeps it alive."""
        cdef const DLTensor *t = &self.tensor
        cdef ptrdiff_t strides[c.FK_MAX_DIMS]
        cdef int axis
        if not 0 <= t.ndim <= c.FK_MAX_DIMS or (t.ndim and t.shape == NULL):
            raise BufferError(f"the DLPack tensor is malformed: no shape for {t.ndim} dimensions")
        dtype = dtype_of_tensor(t.dtype)
        # The product is unsigned, because CuPy has written a stride of -1 as 2**62 - 1.
        for axis in range(t.ndim if t.strides else 0):
            strides[axis] = <ptrdiff_t>(<uint64_t>t.strides[axis] * (t.dtype.bits // 8))
        cdef ArrayView view = new_view(<char *>t.data + t.byte_offset if t.data else NULL, dtype,
                                       t.ndim, <ptrdiff_t *>t.shape,
                                       &strides[0] if t.strides else NULL)
        if t.data == NULL and c.fk_array_size(&view.array):
            raise BufferError("the DLPack tensor is malformed: it has items, but no data")
        if not strides_are_bounded(&view.array):
            raise BufferError("the DLPack tensor is malformed: its strides are too large")
        view.owner, view.is_writable = self, self.is_writable
        return view


cdef const DLPackExchangeAPI *exchange_api_of(type kind) except? NULL:
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, b"dlpack_exchange_api"):
        return NULL
    cdef const DLPackExchangeAPI *api = <DLPackExchangeAPI *>PyCapsule_GetPointer(
        capsule, b"dlpack_exchange_api")
    while api and api.version.major != 1:
        api = api.prev_api
    return api


cdef ManagedTensorRef from_dlpack_exchange(const DLPackExchangeAPI *api, array):
    cdef ManagedTensorRef imported = ManagedTensorRef.__new__(ManagedTensorRef)
    cdef DLManagedTensorVersioned *versioned = NULL
    if api.dltensor_from_py_object_no_sync:
        api.dltensor_from_py_object_no_sync(<void *>array, &imported.tensor)
        imported.is_writable, imported.producer = True, array
    else:
        api.managed_tensor_from_py_object_no_sync(<void *>array, &versioned)
        imported.take_ownership(versioned)
    return imported


cdef ManagedTensorRef from_dlpack_capsule(array, stream, bint to_write):
    cdef dict options = {} if stream is None else {"stream": stream}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), copy=False if to_write else None, **options)
    except TypeError:
        capsule = array.__dlpack__(**options)
    cdef ManagedTensorRef imported = ManagedTensorRef.__new__(ManagedTensorRef)
    cdef void *contents
    if PyCapsule_IsValid(capsule, b"dltensor_versioned"):
        contents = PyCapsule_GetPointer(capsule, b"dltensor_versioned")
        PyCapsule_SetName(capsule, b"used_dltensor_versioned")
        imported.take_ownership(<DLManagedTensorVersioned *>contents)
    elif PyCapsule_IsValid(capsule, b"dltensor"):
        imported.legacy = <DLManagedTensor *>PyCapsule_GetPointer(capsule, b"dltensor")
        PyCapsule_SetName(capsule, b"used_dltensor")
        imported.tensor, imported.is_writable = imported.legacy.dl_tensor, True
    else:
        raise BufferError(f"{type(array).__name__}.__dlpack__ gave {capsule!r}, "
                          "which is no unused DLPack capsule")
    return imported


# ---- Exporting ----

cdef int fill_tensor(DLTensor *t, ArrayView view, int gpu, int64_t *words) except -1:
    """`words` has room for the shape and the strides."""
    cdef const c.fk_array *array = &view.array
    cdef int axis, code = c.fk_dtype_info[<int>array.dtype].dlpack_code
    if code < 0:
        raise BufferError(f"DLPack has no dtype for {view.dtype}")
    t[0] = DLTensor(array.data, DLDevice(kDLCPU if gpu == c.FK_HOST else kDLCUDA, max(gpu, 0)),
                    array.ndim, DLDataType(code, 8 * array.itemsize, 1), words, words + array.ndim,
                    0)
    for axis in range(array.ndim):
        t.shape[axis] = array.shape[axis]
        t.strides[axis] = max(array.strides[axis] // array.itemsize, 0)
        # PyTorch aborts the process on a negative stride.
        if t.shape[axis] > 1 and t.strides[axis] * array.itemsize != array.strides[axis]:
            raise BufferError("strides that are negative, or no whole number of items, are not "
                              "exported; make the array contiguous first")
    return 0


cdef void save_error(void *buffer, const char *kind, const char *message) noexcept nogil:
    snprintf(<char *>buffer, ERROR_BYTES, b"%s", message)


cdef object allocate_by_exchange(const DLPackExchangeAPI *api, int gpu, ArrayView view):
    """Returns a new array of the framework's own type with the layout of `view`, and points `view`
    to its memory."""
    cdef int64_t words[2 * c.FK_MAX_DIMS]
    cdef char error[ERROR_BYTES]
    cdef DLTensor prototype
    cdef DLManagedTensorVersioned *versioned = NULL
    cdef void *created = NULL
    fill_tensor(&prototype, view, gpu, words)
    error[0] = 0
    if api.managed_tensor_allocator(&prototype, &versioned, error, save_error) != 0:
        raise MemoryError(error.decode("utf-8", "replace"))
    if versioned.dl_tensor.data:
        view.array.data = <char *>versioned.dl_tensor.data + versioned.dl_tensor.byte_offset
    if not has_order(&view.array, False):  # The allocator knows only C order.
        versioned.dl_tensor.strides = prototype.strides
    api.managed_tensor_to_py_object_no_sync(versioned, &created)
    array = <object>created
    Py_DECREF(array)
    return array


cdef void release_export(void *block, void *owner) noexcept nogil:
    """A consumer may call a deleter on any thread, and after the interpreter has exited."""
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>owner)
            PyMem_RawFree(block)


cdef void delete_versioned(DLManagedTensorVersioned *versioned) noexcept nogil:
    release_export(versioned, versioned.manager_ctx)


cdef void delete_legacy(DLManagedTensor *legacy) noexcept nogil:
    release_export(legacy, legacy.manager_ctx)


cdef void delete_if_unused(capsule) noexcept:
    if PyCapsule_IsValid(capsule, b"dltensor_versioned"):
        delete_versioned(
            <DLManagedTensorVersioned *>PyCapsule_GetPointer(capsule, b"dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, b"dltensor"):
        delete_legacy(<DLManagedTensor *>PyCapsule_GetPointer(capsule, b"dltensor"))


cdef object export_capsule(ArrayView view, int gpu, bint versioned):
    """Returns a capsule that describes `view`, and keeps it alive."""
    if not view.is_writable and not versioned:
        raise BufferError("a read-only array needs a consumer of DLPack 1")
    cdef DLManagedTensorVersioned *block = <DLManagedTensorVersioned *>PyMem_RawMalloc(
        sizeof(DLManagedTensorVersioned) + 2 * view.array.ndim * sizeof(int64_t))
    cdef DLTensor tensor
    if block == NULL:
        raise MemoryError()
    try:
        fill_tensor(&tensor, view, gpu, <int64_t *>(block + 1))
        if versioned:
            block[0] = DLManagedTensorVersioned(
                DLPackVersion(1, 0), <PyObject *>view, delete_versioned,
                0 if view.is_writable else DLPACK_FLAG_BITMASK_READ_ONLY, tensor)
            capsule = PyCapsule_New(block, b"dltensor_versioned", delete_if_unused)
        else:
            (<DLManagedTensor *>block)[0] = DLManagedTensor(tensor, <PyObject *>view, delete_legacy)
            capsule = PyCapsule_New(block, b"dltensor", delete_if_unused)
    except BaseException:
        PyMem_RawFree(block)
        raise
    Py_INCREF(view)
    return capsule


cdef class HostExport:
    """Offers an array on the host to a framework's `from_dlpack`. NumPy itself cannot export
    bfloat16."""

    cdef ArrayView view

    def __init__(self, array):
        self.view = view_over(array, dtype_of(array))

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        versioned = max_version is not None and max_version[0] >= 1
        return export_capsule(self.view, c.FK_HOST, versioned)

    def __dlpack_device__(self):
        return <int>kDLCPU, 0
