# The structures of DLPack 1, with the names and the layout of its specification.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastkern._core.arrays cimport ArrayView


cdef enum:
    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLCUDAManaged = 13

cdef struct DLPackVersion:
    uint32_t major, minor

cdef struct DLDevice:
    int32_t device_type, device_id

cdef struct DLDataType:
    uint8_t code, bits
    uint16_t lanes

cdef struct DLTensor:
    void *data
    DLDevice device
    int32_t ndim
    DLDataType dtype
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

cdef struct DLManagedTensor:
    DLTensor dl_tensor
    void *manager_ctx
    void (*deleter)(DLManagedTensor *) noexcept nogil

cdef struct DLManagedTensorVersioned:
    DLPackVersion version
    void *manager_ctx
    void (*deleter)(DLManagedTensorVersioned *) noexcept nogil
    uint64_t flags
    DLTensor dl_tensor

ctypedef void (*SetError)(void *error_ctx, const char *kind, const char *message) noexcept nogil

cdef struct DLPackExchangeAPI:
    DLPackVersion version
    DLPackExchangeAPI *prev_api
    int (*managed_tensor_allocator)(
        DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx, SetError) noexcept
    int (*managed_tensor_from_py_object_no_sync)(
        void *py_object, DLManagedTensorVersioned **out) except -1
    int (*managed_tensor_to_py_object_no_sync)(
        DLManagedTensorVersioned *tensor, void **out_py_object) except -1
    int (*dltensor_from_py_object_no_sync)(void *py_object, DLTensor *out) except -1
    int (*current_work_stream)(int32_t device_type, int32_t device_id, void **out_stream) except -1


cdef class ManagedTensorRef:
    cdef DLTensor tensor
    cdef bint is_writable
    cdef DLManagedTensorVersioned *versioned
    cdef DLManagedTensor *legacy
    cdef object producer  # The array itself, for a tensor that has no deleter.

    cdef int take_ownership(self, DLManagedTensorVersioned *versioned) except -1
    cdef ArrayView view(self)


cdef const DLPackExchangeAPI *exchange_api_of(type kind) except? NULL
cdef ManagedTensorRef from_dlpack_exchange(const DLPackExchangeAPI *api, array)
cdef ManagedTensorRef from_dlpack_capsule(array, stream, bint to_write)
cdef object allocate_by_exchange(const DLPackExchangeAPI *api, int gpu, ArrayView view)
cdef object export_capsule(ArrayView view, int gpu, bint versioned)
