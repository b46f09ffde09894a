# The call frame, the dtypes and the GPU library's table, as the C headers declare them. Each
# operation declares its own enumerator and parameters.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t


cdef extern from "fastkern.h" nogil:
    ctypedef bint c_bool "bool"

    enum:
        FK_MAX_DIMS, FK_HOST, FK_DTYPE_COUNT

    # Only the dtypes that the bindings name are listed.
    ctypedef enum fk_dtype:
        FK_BOOL, FK_INT8, FK_INT32, FK_INT64, FK_UINT8, FK_UINT64
        FK_BFLOAT16, FK_FLOAT32, FK_FLOAT64, FK_TIME, FK_BYTES

    ctypedef struct fk_dtype_properties:
        const char *name
        int size, dlpack_code

    const fk_dtype_properties fk_dtype_info[]
    bint fk_is_signed(fk_dtype dtype)
    bint fk_is_integer(fk_dtype dtype)
    bint fk_is_float(fk_dtype dtype)
    bint fk_is_real(fk_dtype dtype)
    bint fk_is_complex(fk_dtype dtype)
    bint fk_is_number(fk_dtype dtype)
    bint fk_is_ordered(fk_dtype dtype)
    int fk_dtype_size(fk_dtype dtype)
    fk_dtype fk_part_dtype(fk_dtype dtype)
    fk_dtype fk_complex_dtype(fk_dtype part)

    ctypedef struct fk_array:
        char *data
        const ptrdiff_t *shape
        const ptrdiff_t *strides
        ptrdiff_t itemsize
        int ndim
        fk_dtype dtype

    ptrdiff_t fk_array_size(const fk_array *array)
    ptrdiff_t fk_array_bytes(const fk_array *array)

    ctypedef enum fk_op:
        FK_COPY

    ctypedef struct fk_copy_params:
        bint is_cast, saturates, src_is_swapped, dst_is_swapped

    ctypedef union fk_params:
        fk_copy_params copy

    ctypedef struct fk_device_stream:
        int gpu
        void *stream

    ctypedef enum fk_isa:
        FK_ISA_COUNT

    ctypedef enum fk_device:
        FK_DEVICE_CPU, FK_DEVICE_COUNT

    ctypedef struct fk_config:
        int threads
        fk_device device
        fk_isa isa

    ctypedef struct fk_allocator:
        void *(*allocate)(void *context, int64_t nbytes) noexcept nogil
        void (*release)(void *context, void *block) noexcept nogil
        void *context

    ctypedef struct fk_call:
        fk_op op
        fk_config config
        fk_device_stream place
        const fk_allocator *allocator
        bint sync_for_nan
        int n_in, n_out
        fk_params params
        fk_array *inputs "in"
        fk_array *outputs "out"

    ctypedef enum fk_status:
        FK_OK, FK_ALL_NAN, FK_OVERFLOW, FK_NO_MEMORY, FK_PENDING
        FK_GPU_UNSUPPORTED, FK_GPU_OUT_OF_MEMORY, FK_GPU_PARTIAL_WRITE, FK_GPU_FELL_BACK

    bint fk_is_complete(fk_status status)
    ptrdiff_t fk_call_bytes(const fk_call *call)


cdef extern from "core/layout.h" nogil:
    ctypedef struct fk_byte_range:
        ptrdiff_t start, end


cdef extern from "gpu/plugin.h" nogil:
    enum:
        FK_MESSAGE_BYTES

    ctypedef struct fk_gpu_device:
        char name[1]
        int64_t memory_bytes

    ctypedef struct fk_gpu_plugin:
        int kind
        bint shares_memory
        void describe_device(int index, fk_gpu_device *device)
        fk_status device_of(const void *address, int *gpu, char *message)
        fk_status allocate(fk_device_stream place, int64_t nbytes, void **block, char *message)
        void release(fk_device_stream place, void *block, bint was_exported) nogil
        fk_status pin(char *start, int64_t nbytes, c_bool *must_unpin, char *message) nogil
        void unpin(char *start, int64_t nbytes) nogil
        fk_status memcpy_async(fk_device_stream place, void *dst, const void *src, int64_t nbytes,
                               char *message) nogil
        fk_status stream_sync(fk_device_stream place, char *message) nogil
        fk_status stream_wait(fk_device_stream place, void *waiting_stream, char *message)
        bint is_capturing(fk_device_stream place)
        fk_status event_record(fk_device_stream place, void **event, char *message)
        bint event_query(void *event)
        fk_status event_sync_destroy(void *event, char *message)
