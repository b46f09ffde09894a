# The call frame, as declared in src/fastkern.h.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "fastkern.h" nogil:
    ctypedef bint c_bool "bool"

    enum:
        FK_MAX_DIMS, FK_HOST

    ctypedef enum fk_dtype:
        FK_BOOL, FK_INT8, FK_INT16, FK_INT32, FK_INT64, FK_UINT8, FK_UINT16, FK_UINT32, FK_UINT64
        FK_FLOAT16, FK_BFLOAT16, FK_FLOAT32, FK_FLOAT64, FK_COMPLEX64, FK_COMPLEX128
        FK_TIME, FK_BYTES

    ctypedef struct fk_array:
        char *data
        const ptrdiff_t *shape
        const ptrdiff_t *strides
        ptrdiff_t itemsize
        int ndim
        fk_dtype dtype

    ctypedef enum fk_order:
        FK_NATURAL, FK_SEQUENCY, FK_DYADIC

    ctypedef struct fk_base_matrix:
        ptrdiff_t order
        const uint8_t *packed_signs

    ctypedef struct fk_hadamard_params:
        uint64_t axes
        ptrdiff_t block
        const fk_base_matrix *bases
        const void *signs
        ptrdiff_t signs_length
        double factor
        int64_t divisor
        fk_dtype work
        fk_order order
        bint inverse
        bint signs_are_on_gpu, has_wide_sums, checks_range

    ctypedef enum fk_reduce_kind:
        FK_MAX, FK_MIN, FK_ABSMAX

    ctypedef struct fk_extremum:
        fk_reduce_kind kind
        fk_array values
        fk_array indices

    ctypedef struct fk_reduce_params:
        uint64_t axes
        bint skip_nan, sync_for_nan
        int n_extrema
        fk_extremum extrema[2]

    ctypedef enum fk_op:
        FK_HADAMARD, FK_REDUCE, FK_COPY

    ctypedef struct fk_device_stream:
        int gpu
        void *stream

    ctypedef struct fk_call:
        fk_op op
        fk_device_stream place
        fk_array input "in"
        fk_array out
        fk_hadamard_params hadamard
        fk_reduce_params reduce

    ctypedef enum fk_status:
        FK_OK, FK_ALL_NAN, FK_OVERFLOW, FK_NO_MEMORY, FK_PENDING
        FK_NEED_RATES, FK_NEED_GPU_LIBRARY
        FK_GPU_UNSUPPORTED, FK_GPU_OUT_OF_MEMORY, FK_GPU_FAILED, FK_GPU_PARTIAL_WRITE, FK_GPU_FELL_BACK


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
        fk_status (*find_gpu)(const void *address, int *gpu, char *message)
        fk_status allocate(fk_device_stream place, int64_t nbytes, void **block, char *message)
        void release(fk_device_stream place, void *block, bint shared) nogil
        fk_status pin(char *start, int64_t nbytes, c_bool *must_unpin, char *message) nogil
        void unpin(char *start, int64_t nbytes) nogil
        fk_status transfer(fk_device_stream place, void *to, const void *source, int64_t nbytes,
                           char *message) nogil
        fk_status wait(fk_device_stream place, char *message) nogil
        fk_status order(fk_device_stream place, void *later, char *message)
        fk_status mark(fk_device_stream place, void **mark, char *message)
        bint is_reached(void *mark)
        fk_status pass_mark "pass"(void *mark, char *message)


cdef extern from "core/dtypes.h" nogil:
    bint fk_is_float(fk_dtype dtype)
    bint fk_is_complex(fk_dtype dtype)
    int fk_dtype_size(fk_dtype dtype)
