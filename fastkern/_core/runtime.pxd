# The C core is linked into this module alone. The other modules reach it through these functions.
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_array, fk_byte_range, fk_call, fk_gpu_plugin, fk_status


cdef int run_frame(fk_call *frame) except -1
cdef int run_batch(fk_call *frames, fk_status *statuses, ptrdiff_t count,
                   ptrdiff_t *position) except -1

cdef void record_numpy_route(const char *reason) noexcept
cdef void record_dask_route() noexcept
cdef int record_noop_route(bint on_gpu, const char *reason) except -1

cdef const fk_gpu_plugin *require_gpu() except NULL
cdef int check_gpu(fk_status status, const char *message) except -1

cdef bint may_overlap(const fk_array *a, const fk_array *b) noexcept
cdef bint may_overlap_itself(const fk_array *array) noexcept
cdef fk_byte_range span_of(const fk_array *array) noexcept
cdef void prefer_huge_pages(void *start, ptrdiff_t nbytes) noexcept
