# The structures of DLPack 1, laid out as its specification says.
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    DL_CPU = 1
    DL_CUDA = 2
    DL_CUDA_HOST = 3
    DL_CUDA_MANAGED = 13

cdef struct Tensor:
    void *data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

cdef struct LegacyTensor:
    Tensor tensor
    void *context
    void (*deleter)(LegacyTensor *) noexcept nogil

cdef struct ManagedTensor:
    uint32_t major, minor
    void *context
    void (*deleter)(ManagedTensor *) noexcept nogil
    uint64_t flags
    Tensor tensor

ctypedef void (*SetError)(void *context, const char *kind, const char *message) noexcept nogil

cdef struct ExchangeApi:
    uint32_t major, minor
    ExchangeApi *previous
    int (*allocate)(Tensor *prototype, ManagedTensor **out, void *context, SetError) noexcept
    int (*manage)(void *array, ManagedTensor **out) except -1
    int (*to_array)(ManagedTensor *tensor, void **array) except -1
    int (*view)(void *array, Tensor *out) except -1
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream) except -1


cdef class Loan:
    cdef Tensor tensor
    cdef bint writable
    cdef ManagedTensor *managed
    cdef LegacyTensor *legacy
    cdef object lender  # of a tensor that has no deleter

    cdef int keep(self, ManagedTensor *managed) except -1
    cdef cnp.ndarray as_array(self)


cdef object dtype_named(str name)
cdef const ExchangeApi *exchange_api_of(type kind) except? NULL
cdef Loan borrow_by_exchange(const ExchangeApi *api, array)
cdef Loan borrow_by_capsule(array, stream, bint to_write)
cdef object allocate_by_exchange(const ExchangeApi *api, int gpu, cnp.ndarray layout, void **data)
cdef object export_capsule(cnp.ndarray array, owner, int gpu, bint versioned)
